#include "backend/cpu/gemm/split_k.hpp"

#include <cmath>

namespace trainer::cpu {

SplitK::SplitK(ThreadTeam& team, long filter_size, Extent matrix, long terms, Extent largest_tile)
    : team_(team), filter_size_(filter_size) {
  // Writing a sum and reading a partial sum again each cost about as much as this many terms.
  constexpr long write_cost = 16;
  const long threads = team.threads();
  double best_time = INFINITY;
  for (const Partition& rows : column_partitions(matrix.rows, largest_tile.rows)) {
    for (const Partition& columns : column_partitions(matrix.columns, largest_tile.columns)) {
      const TileGrid grid{rows, columns};
      for (long waves = 0; waves <= max_tasks_per_thread(threads); ++waves) {
        const Partition slices = Partition::by_count(terms, std::max(1L, waves * threads / grid.count()));
        const double time = estimated_waves(grid.count() * slices.count(), threads) *
                            (rows.size + operand_read_cost) * (columns.size + operand_read_cost) *
                            (slices.size + (slices.count() > 1 ? 2 : 1) * write_cost);
        if (time >= best_time) continue;
        best_time = time;
        grid_ = grid;
        slices_ = slices;
      }
    }
  }
  if (slices_.count() > 1) team.reserve(Scratch::shared, slices_.count() * filter_size);
}

}  // namespace trainer::cpu
