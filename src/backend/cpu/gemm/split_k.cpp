#include "backend/cpu/gemm/split_k.hpp"

#include <cmath>

namespace trainer::cpu {

SplitK::SplitK(ThreadTeam& team, long size, Extent matrix, long terms, TileLimits limits,
               double multiplications)
    : team_(team), size_(size) {
  // Writing a sum costs about as much as this many terms. Partial sums that outgrow a last-level cache go to
  // memory and back, of which each core of a full node has little.
  constexpr double write_cost = 16;
  const bool outgrows_cache = team.threads() > team.processor().cores_per_last_level;
  const double partial_cost = write_cost * (2 + (outgrows_cache ? 6 / multiplications : 0));
  const long threads = team.threads();
  double best_time = INFINITY;
  for (const Partition& rows : column_partitions(matrix.rows, limits.largest.rows)) {
    for (const Partition& columns : column_partitions(matrix.columns, limits.largest.columns)) {
      if ((limits.keeps_rows_whole && rows.count() > 1) ||
          (limits.keeps_columns_whole && columns.count() > 1))
        continue;
      const TileGrid grid{rows, columns};
      for (long waves = 0; waves <= max_tasks_per_thread(threads); ++waves) {
        const Partition slices = Partition::by_count(terms, std::max(1L, waves * threads / grid.count()));
        const double time = estimated_waves(grid.count() * slices.count(), threads) *
                            (rows.size + operand_read_cost) * (columns.size + operand_read_cost) *
                            (slices.size + (slices.count() > 1 ? partial_cost : write_cost));
        if (time >= best_time) continue;
        best_time = time;
        grid_ = grid;
        slices_ = slices;
      }
    }
  }
  if (slices_.count() > 1) team.reserve(Scratch::shared, slices_.count() * size);
}

SplitK::Task SplitK::task(long index, Result result) const {
  const long slice = index / grid_.count();
  return {grid_[index % grid_.count()], slices_[slice],
          slices_.count() > 1 ? Result{team_.scratch(Scratch::shared) + slice * size_} : result};
}

Tasks SplitK::sum_slices(Result result) const {
  if (slices_.count() == 1) return {};
  return team_.sum_arrays(team_.scratch(Scratch::shared), slices_.count(), size_, result.data, result.add);
}

}  // namespace trainer::cpu
