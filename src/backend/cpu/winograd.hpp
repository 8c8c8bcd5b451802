// 3x3 convolutions of stride 1 with a quarter of the multiplications, in all three passes.
//
// Once blocks of pixels are transformed, the sum over channels is a matrix product in each of the
// transform's points. A thread takes a chunk of blocks through all of that before it starts the next.
// The products are in fp32 whatever the shape's type: the transforms would magnify bf16's rounding.
#pragma once

#include "backend/cpu/filter_cut.hpp"
#include "backend/cpu/lattice.hpp"
#include "backend/cpu/winograd_transforms.hpp"

namespace trainer::cpu {

/// A matrix for each point, with a row for each block of a chunk.
struct Planes {
  Matrix first;
  long stride = 0;

  /// A transform touches every plane at once, so they too lie an odd number of lines apart.
  Planes(float* data, Extent size)
      : first{data, Matrix::stride_for(size.columns)}, stride(Matrix::stride_for(size.rows * first.stride)) {}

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

/// The output, or with the filter turned half way round, the input's gradient.
class WinogradTensorPass {
 public:
  WinogradTensorPass(Workers& workers, const ConvShape& shape, Direction direction);

  void run(const Source& from, const float* filter, const Sink& to) const;
  Pieces pieces() const { return {grid_}; }

 private:
  void transform_filter(const float* filter) const;
  void run_piece(long piece, int thread, const Source& from, const Sink& to) const;

  const Workers& workers_;
  Direction direction_;
  FilterShape filter_;
  Blocks blocks_;
  PackedFilter packed_;
  Grid grid_;
  Split depth_;
  long chunk_blocks_;
};

class WinogradFilterPass {
 public:
  WinogradFilterPass(Workers& workers, const ConvShape& shape);

  void run(const Source& input, const Source& output_gradient, float* filter_gradient, bool add) const;
  Pieces pieces() const { return cut_.pieces(); }

 private:
  const Workers& workers_;
  FilterShape filter_;
  Blocks blocks_;
  FilterCut cut_;
};

}  // namespace trainer::cpu
