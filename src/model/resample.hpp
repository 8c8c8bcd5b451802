#pragma once

#include <cstdint>
#include <vector>

#include "model/batch.hpp"

namespace trainer {

/// Turns Samples into network input on the CPU. Each thread has its own; only construction allocates.
class Resampler {
 public:
  explicit Resampler(int image_size);

  /// Writes rows [first_row, end_row) of the normalised input [row][column][3] that starts at `image`.
  /// `pixels` is the Batch's.
  void normalize(const Sample& sample, const std::uint8_t* pixels, int first_row, int end_row, float* image);

 private:
  int image_size_;
};

}  // namespace trainer
