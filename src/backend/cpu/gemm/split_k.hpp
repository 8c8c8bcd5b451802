#pragma once

#include "backend/cpu/runtime/thread_team.hpp"

namespace trainer::cpu {

/// Divides a filter's gradient, which is a matrix of sums over the batch, among the threads.
///
/// A small filter has too few tiles to keep all threads busy, so the sums (the GEMM's K dimension) are split
/// into slices too, each with a partial gradient. The partial gradients take a few tiles of memory per
/// thread, however large the filter is.
class SplitK {
 public:
  /// Each sum has `terms` terms. `matrix` must be padded, and the tiles' sides are whole cache lines.
  SplitK(ThreadTeam& team, long filter_size, Extent matrix, long terms, Extent largest_tile);

  Extent largest_tile() const { return {grid_.rows.size, grid_.columns.size}; }
  TaskGrid task_grid() const { return {grid_, slices_.count()}; }

  /// Calls work(tile, slice, thread, gradient, add) for each task. That call must store or add its tile of
  /// `gradient`, which has the size of the whole filter.
  template <typename Work>
  void run(float* filter_gradient, bool add, const Work& work) const {
    const bool sliced = slices_.count() > 1;
    float* const sums = sliced ? team_.scratch(Scratch::shared) : filter_gradient;
    team_.parallel_for(slices_.count() * grid_.count(), [&](long task, int thread) {
      const long slice = task / grid_.count();
      work(grid_[task % grid_.count()], slices_[slice], thread, sums + slice * filter_size_, add && !sliced);
    });
    if (sliced) team_.sum_arrays(sums, slices_.count(), filter_size_, filter_gradient, add);
  }

 private:
  const ThreadTeam& team_;
  long filter_size_;
  TileGrid grid_;
  Partition slices_;
};

}  // namespace trainer::cpu
