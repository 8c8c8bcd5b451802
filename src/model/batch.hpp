// A loader hands a back end small uint8 images, with the way to turn each into the network's input.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "model/preprocessing.hpp"
#include "model/target.hpp"

namespace trainer {

/// A rectangle of the network's input. It ends before `right` and `bottom`, and is empty by default.
struct Box {
  int left = 0;
  int top = 0;
  int right = 0;
  int bottom = 0;

  TRAINER_HOST_DEVICE bool contains(int x, int y) const {
    return x >= left && x < right && y >= top && y < bottom;
  }
};

/// The stored image is resized to resized_width x resized_height with the batch's filter (antialiased when
/// shrinking, but not rounded). The network's input is the square of the result that starts at (left, top),
/// mirrored if `flip` is set. The stored image is `height` rows of `width` RGB pixels.
struct Sample {
  std::size_t offset = 0;  ///< The stored image's first byte in Batch::pixels
  int width = 0;
  int height = 0;
  int resized_width = 0;
  int resized_height = 0;
  int left = 0;
  int top = 0;
  Target target;
  bool flip = false;
  Box erased;  ///< The input is 0 here, which is the mean colour.
  /// The pixels from one row's end to the next row's start. Only PixelMemory::device may have any.
  int row_gap = 0;
};

/// Returns the size of the largest stored image, so that back ends can plan their memory. The loader shrinks
/// any image that would be larger.
inline std::size_t max_sample_bytes(int image_size) {
  const std::size_t side = std::max(2 * image_size, 128);
  return 3 * side * side;
}

/// Within `box`, each image's input takes `share` from that of the image before it, and the first from the
/// last. MixUp's box is the whole input, and CutMix's share is 1.
struct Mix {
  Box box;
  float share = 0;
};

/// A GPU fetches pinned memory without the host's help. Only a GPU takes pixels in its own memory.
enum class PixelMemory { pageable, pinned, device };

struct Batch {
  const std::uint8_t* pixels = nullptr;
  const Sample* samples = nullptr;
  /// A training batch has the planned size. An evaluation batch has from 1 image up to the planned size.
  int size = 0;
  PixelMemory memory = PixelMemory::pageable;
  Mix mix;
  Preprocessing preprocessing;
  /// If this is set, the batch has no pixels, but what the head pools from them, as [image][channel] in the
  /// host's memory. `mirrored_features` are those of the mirror images, where validation needs them.
  const float* features = nullptr;
  const float* mirrored_features = nullptr;

  const Sample& sample_before(int image) const { return samples[(image + size - 1) % size]; }
};

}  // namespace trainer
