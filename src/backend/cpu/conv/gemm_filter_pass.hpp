#pragma once

#include "backend/cpu/conv/conv_shape.hpp"
#include "backend/cpu/gemm/split_k.hpp"
#include "backend/cpu/stream/source_sink.hpp"

namespace trainer::cpu {

/// Computes a filter's gradient as the implicit GEMM (output gradient)^T x (input patches).
class GemmFilterPass {
 public:
  GemmFilterPass(ThreadTeam& team, const ConvShape& shape);

  void run(const Source& input, const Source& output_gradient, float* filter_gradient, bool add) const;
  TaskGrid task_grid() const { return split_k_.task_grid(); }

 private:
  /// Calls work(tap, channels, first_column) for each tap that `columns` overlaps. `first_column` is where
  /// those channels start within `columns`.
  template <typename Work>
  void for_each_tap(Interval columns, const Work& work) const;
  /// Returns the tile's sums over one slice. The last GEMM prefetches the tile's part of `destination`.
  Matrix sum_slice(Tile tile, Interval slice, int thread, const Source& input, const Source& output_gradient,
                   const float* destination) const;

  const ThreadTeam& team_;
  ConvShape shape_;
  PixelIndexer input_indexer_;
  PixelIndexer output_indexer_;
  SplitK split_k_;  // Its matrix is outputs by (taps x inputs).
};

}  // namespace trainer::cpu
