// What a loader hands to a back end: small uint8 images, and how to turn each into the network's input.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace trainer {

/// A pixel p of channel c enters the network as (p / 255 - pixel_mean[c]) / pixel_deviation[c].
inline constexpr std::array<float, 3> pixel_mean{0.485F, 0.456F, 0.406F};
inline constexpr std::array<float, 3> pixel_deviation{0.229F, 0.224F, 0.225F};

/// The stored image is resized to resized_width x resized_height with PIL's bilinear filter (antialiased
/// when shrinking, but not rounded). The input is the square of that at (left, top), mirrored if `flip`.
struct Sample {
  std::size_t offset = 0;  ///< Into Batch::pixels, of `height` packed rows of `width` RGB pixels
  int width = 0;
  int height = 0;
  int resized_width = 0;
  int resized_height = 0;
  int left = 0;
  int top = 0;
  int label = 0;
  bool flip = false;
};

/// No stored image is larger, so back ends can plan their memory. The loader shrinks those that would be.
inline std::size_t max_sample_bytes(int image_size) {
  const std::size_t side = std::max(2 * image_size, 128);
  return 3 * side * side;
}

struct Batch {
  const std::uint8_t* pixels = nullptr;
  const Sample* samples = nullptr;
  /// The planned size in training. In evaluation from 1 up to it: missing images count for nothing.
  int size = 0;
};

}  // namespace trainer
