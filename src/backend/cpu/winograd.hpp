// 3x3 convolutions of stride 1 with about a quarter of the multiplications, in all three passes.
//
// Once blocks of pixels are transformed, the sum over channels is a matrix product in each of the
// transform's points. A thread takes a chunk of blocks through all of that before it starts the next.
// The products are in fp32 whatever the shape's type: the transforms would magnify bf16's rounding.
#pragma once

#include "backend/cpu/filter_cut.hpp"
#include "backend/cpu/winograd_filter.hpp"

namespace trainer::cpu {

/// The output, or with the filter turned half way round, the input's gradient.
class WinogradTensorPass {
 public:
  WinogradTensorPass(Workers& workers, const ConvShape& shape, Direction direction);

  void run(const Source& from, const float* filter, const Sink& to) const;
  Pieces pieces() const { return {grid_}; }

 private:
  void run_piece(long piece, int thread, const Source& from, const float* filter, const Sink& to) const;

  const Workers& workers_;
  Blocks blocks_;
  WinogradFilter filter_;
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
  /// Turns a tile's sums into taps, and stores or adds them.
  void write_tile(Planes sums, Tile tile, float* work, float* gradient, bool add) const;

  const Workers& workers_;
  FilterShape filter_;
  Blocks blocks_;
  FilterCut cut_;
};

}  // namespace trainer::cpu
