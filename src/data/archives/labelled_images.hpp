#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "data/storage/index.hpp"

namespace trainer {

/// Collects the images of a format that gives each a label of its own, as WebDataset and parquet do.
class LabelledImages {
 public:
  /// `classes` are those that the source declares, in the order of its numbers.
  explicit LabelledImages(const std::vector<std::string>& classes = {});

  /// `place` tells the source where the image is.
  void add(std::string_view name, std::string_view label, std::size_t place);
  std::size_t size() const { return places_.size(); }

  /// Returns the images class by class, as folders would have them, and fills `places` to match. Classes that
  /// were not declared are sorted, and by value if they are numbers. Throws InputError, which names the
  /// `source`, if an image has no class or several.
  Index sorted(std::vector<std::size_t>& places, const std::string& source) const;

 private:
  int number_of(std::string_view label);

  std::map<std::string, int, std::less<>> numbers_;
  std::size_t declared_;
  Index unsorted_;
  std::vector<std::size_t> places_;
};

}  // namespace trainer
