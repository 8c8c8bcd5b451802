#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "data/loader.hpp"
#include "data/storage/index.hpp"

namespace trainer {

/// Says which image stands at each position of an epoch. Any number of threads may ask at once.
class ImageOrder {
 public:
  ImageOrder(const Index& index, const LoaderOptions& options);

  std::size_t at(int epoch, std::size_t position) const;

 private:
  std::size_t size_;
  bool shuffles_;
  std::uint64_t seed_;
  /// These are the images of each class that has any. It is empty unless the classes are balanced.
  std::vector<std::vector<std::uint32_t>> classes_;
};

}  // namespace trainer
