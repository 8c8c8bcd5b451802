#pragma once

#include "backend/cpu/conv/conv_shape.hpp"
#include "backend/cpu/stream/source_sink.hpp"

namespace trainer::cpu {

/// A Source that applies im2col to the network's input: the channels of each output pixel are its whole
/// patch. Three channels would leave most of a vector idle, so the stem runs as a 1x1 convolution of patches.
class ImagePatches final : public Source {
 public:
  /// `images` has the layout [image][row][column][channel], without padding.
  ImagePatches(const float* images, const ConvShape& shape) : images_(images), shape_(shape) {}

  /// Returns the 1x1 convolution of patches that is equivalent to `shape`.
  static ConvShape pointwise(const ConvShape& shape) {
    ConvShape result = shape;
    result.height = shape.output_height();
    result.width = shape.output_width();
    result.inputs = shape.patch_size();
    result.kernel = result.stride = 1;
    return result;
  }

  void read(PixelIndices pixels, Interval columns, Matrix to, Visit visit) const override;
  /// Patches overlap so much that the hardware prefetcher keeps up.
  void prefetch(PixelIndices /*pixels*/, Interval /*columns*/, PrefetchQueue& /*queue*/) const override {}

 private:
  const float* images_;
  ConvShape shape_;
};

}  // namespace trainer::cpu
