#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "comm/communicator.hpp"

namespace trainer {

/// Keeps the features of this rank's images, for one file of all ranks' in the order of the images.
class FeatureCollector {
 public:
  /// In each round of validation the ranks take `round_images` of the `images` together.
  FeatureCollector(std::size_t images, std::size_t round_images, std::size_t channels)
      : round_images_(round_images),
        channels_(channels),
        rounds_((images + round_images - 1) / round_images) {}

  /// Returns what the file starts with, and what NumPy's own do not.
  static std::string signature();

  /// `features` has a row for each of a batch's images, and may have more.
  void add(std::span<const std::size_t> images, std::span<const float> features);
  /// Collective. Writes NumPy's format, atomically. `rows` is the number of images that all ranks have added.
  void write(const std::filesystem::path& path, std::size_t rows, Communicator& ranks,
             const std::function<void()>& on_progress) const;

 private:
  std::size_t round_images_;
  std::size_t channels_;
  std::vector<std::string> rounds_;
};

}  // namespace trainer
