#pragma once

#include "backend/cpu/convolution.hpp"

namespace trainer::cpu {

/// The network's input, with a whole patch as the channels of each output pixel. Three channels would
/// leave most of a vector idle; this way the stem is a 1x1 convolution like any other.
class ImagePatches final : public Source {
 public:
  /// `images` is [image][row][column][channel], not padded.
  ImagePatches(const float* images, const ConvShape& shape) : images_(images), shape_(shape) {}

  /// The 1x1 convolution of patches that is the same as `shape`.
  static ConvShape pointwise(const ConvShape& shape);

  void read(Pixels pixels, Span columns, Matrix to, Visit visit) const override;
  /// Patches overlap so much that the hardware keeps up.
  void prefetch(Pixels /*pixels*/, Span /*columns*/, Prefetch& /*list*/) const override {}

 private:
  const float* images_;
  ConvShape shape_;
};

}  // namespace trainer::cpu
