// The transforms of Winograd's F(m x m, 3 x 3) (Lavin and Gray, 2016), for m = 2 or 4:
//   Y = A^T [(G g G^T) * (B^T d B)] A
// A block is m x m output pixels. Its transform has (m + 2)^2 points, each stored in a plane of its own so
// that the sum over channels becomes one matrix product a plane. Channels come in whole cache lines.
#pragma once

#include "backend/cpu/tiling.hpp"

namespace trainer::cpu::winograd {

/// A tensor, cut into blocks.
struct Blocks {
  long side = 0;  ///< m
  long batch = 0;
  long height = 0;
  long width = 0;
  long channels = 0;

  long across() const { return ceil_div(width, side); }
  long down() const { return ceil_div(height, side); }
  long count() const { return batch * down() * across(); }
  long points() const { return (side + 2) * (side + 2); }
};

/// Row-major matrices, `stride` floats apart.
struct Planes {
  float* data = nullptr;
  long stride = 0;

  float* operator[](long point) const { return data + point * stride; }
  Planes from(long offset) const { return {data + offset, stride}; }
};

// These three turn one block into one row of each plane, or back. Blocks past the last are all zeros.

/// B^T d B, of the block with a border of one pixel.
void transform_input(const Blocks& blocks, const float* tensor, long block, Planes row);
/// A dY A^T.
void transform_output_gradient(const Blocks& blocks, const float* tensor, long block, Planes row);
/// A^T M A.
void restore_output(const Blocks& blocks, Planes row, long block, float* tensor, bool add);

struct Filter {
  long side = 0;  ///< m
  long outputs = 0;
  long inputs = 0;
};

/// G g G^T of one output channel's filter, into that row of [outputs][inputs] planes. `mirrored` turns the
/// filter half way round, as the input's gradient needs.
void transform_filter(const Filter& shape, const float* filter, long output, bool mirrored, Planes planes);
/// G^T dU G.
void restore_filter_gradient(const Filter& shape, Planes planes, long output, float* filter_gradient,
                             bool add);

}  // namespace trainer::cpu::winograd
