#pragma once

#include <cstdint>
#include <vector>

#include "model/batch.hpp"
#include "model/network.hpp"

namespace trainer::conformance {

/// Holds noisy images of many sizes. Successive images, across seeds too, cycle through six geometries:
/// enlarged, shrunk, enlarged along one axis and shrunk along the other, cropped, copied, and as large as a
/// Batch allows.
class RandomBatch {
 public:
  RandomBatch(const Network& network, int size, std::uint64_t seed);

  /// Erases a part of each image, and mixes a part of each and its target with the one before. It also takes
  /// another mean, deviation and filter.
  void erase_and_mix(int image_size, std::uint64_t seed);

  Batch view() const {
    return {.pixels = pixels_.data(),
            .samples = samples_.data(),
            .size = static_cast<int>(samples_.size()),
            .mix = mix_,
            .preprocessing = preprocessing_};
  }

 private:
  std::vector<std::uint8_t> pixels_;
  std::vector<Sample> samples_;
  Mix mix_;
  Preprocessing preprocessing_;
};

}  // namespace trainer::conformance
