#pragma once

#include "backend/cpu/convolution.hpp"
#include "backend/cpu/winograd_transforms.hpp"

namespace trainer::cpu {

/// A matrix for each point.
struct Planes {
  Matrix first;
  long stride = 0;

  /// A transform touches every plane at once, so they too lie an odd number of lines apart.
  Planes(float* data, Extent size)
      : first{data, Matrix::stride_for(size.columns)}, stride(Matrix::stride_for(size.rows * first.stride)) {}
  Planes(Matrix first, long stride) : first(first), stride(stride) {}

  Matrix operator[](long point) const { return {first.data + point * stride, first.stride}; }
  /// That row of each plane.
  Matrix across(long row) const { return {first[row], stride}; }
};

/// The batch's images, cut into blocks.
class Blocks {
 public:
  explicit Blocks(const ConvShape& shape);

  long side() const { return lattice_.step; }
  long points() const { return (side() + 2) * (side() + 2); }
  long count() const { return count_; }
  long floats_in(Extent planes) const { return points() * Planes(nullptr, planes).stride; }

  /// A tile's rows are blocks. `work` has room for work_floats().
  void to_planes(const Source& source, Transform which, Tile tile, float* work, Planes to) const;
  void from_planes(Planes from, Tile tile, float* work, const Sink& sink, long part) const;
  static long work_floats(long columns);

  /// For a Source or a Sink. With `bordered`, what the blocks' borders add to the blocks before them.
  template <typename Stream>
  void prefetch(const Stream& stream, Tile tile, bool bordered, Prefetch& list) const {
    if (tile.rows.size == 0) return;
    PixelList pixels;
    for_chunks(tile.rows, most_pixels / (side() * side()), [&](Span blocks) {
      stream.prefetch(lattice_.locate(blocks, {bordered, bordered}, pixels, side()), tile.columns, list);
    });
  }

 private:
  Lattice lattice_;
  long count_;
};

}  // namespace trainer::cpu
