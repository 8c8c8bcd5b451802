// Copies between tensors and the small matrices that a lowered convolution multiplies.
// Rows always number the convolution's output pixels.
#pragma once

#include "backend/cpu/convolution.hpp"

namespace trainer::cpu {

struct Offset {
  long y = 0;
  long x = 0;

  bool operator==(const Offset&) const = default;
};

/// A tile of the matrix whose rows are the input's patches, zero where they overhang the image.
void gather_patches(const ConvShape& shape, const float* input, const Tile& tile, float* to, long stride);

/// For each output pixel in `rows`, all channels of the one `shift` away, or zeros where there is none.
void gather_shifted(const ConvShape& shape, const float* output, Span rows, Offset shift, float* to);

/// Stores or adds each row at the input pixel `stride * output pixel + phase`, where there is one.
void scatter_to_phase(const ConvShape& shape, const float* from, long stride, const Tile& tile, Offset phase,
                      float* input, bool add);

}  // namespace trainer::cpu
