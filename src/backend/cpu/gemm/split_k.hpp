#pragma once

#include "backend/cpu/runtime/thread_team.hpp"

namespace trainer::cpu {

/// Divides a matrix of sums over the batch, such as a filter's gradient, among the threads.
///
/// A small matrix has too few tiles to keep all threads busy, so the sums (the GEMM's K dimension) are split
/// into slices too, each with a partial result. The partial results take a few tiles of memory per thread,
/// however large the matrix is.
class SplitK {
 public:
  /// The sides of the tiles are whole cache lines.
  struct TileLimits {
    Extent largest;
    bool keeps_rows_whole = false;
    bool keeps_columns_whole = false;
  };
  /// The result has `size` floats. With `add`, the sums are added to its contents.
  struct Result {
    float* data = nullptr;
    bool add = false;
  };
  /// A task must store or add its tile of `result`, which may be its slice's partial result.
  struct Task {
    Tile tile;
    Interval slice;
    Result result;
  };

  /// Each sum has `terms` terms, and a term takes `multiplications` for each float of the result. `matrix`
  /// must be padded.
  SplitK(ThreadTeam& team, long size, Extent matrix, long terms, TileLimits limits,
         double multiplications = 1);

  Extent largest_tile() const { return {grid_.rows.size, grid_.columns.size}; }
  const Partition& slices() const { return slices_; }
  TaskGrid task_grid() const { return {grid_, slices_.count()}; }

  long task_count() const { return slices_.count() * grid_.count(); }
  Task task(long index, Result result) const;
  /// These tasks complete the result once all others have run.
  Tasks sum_slices(Result result) const;

 private:
  const ThreadTeam& team_;
  long size_;
  TileGrid grid_;
  Partition slices_;
};

}  // namespace trainer::cpu
