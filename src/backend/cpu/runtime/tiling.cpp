#include "backend/cpu/runtime/tiling.hpp"

#include <cmath>

namespace trainer::cpu {

std::vector<Partition> column_partitions(long columns, long widest) {
  std::vector<Partition> partitions{Partition::by_size(columns, widest, panel_floats)};
  for (long size = partitions.back().size; size > cache_line_floats; size = partitions.back().size) {
    partitions.push_back(
        size > panel_floats
            ? Partition::by_size(columns, size / 2, panel_floats)
            : Partition{columns, size > 2 * cache_line_floats ? 2 * cache_line_floats : cache_line_floats});
  }
  return partitions;
}

TileGrid choose_tile_grid(Extent matrix, long widest, long threads, long filter_cost) {
  TileGrid best;
  double best_time = INFINITY;
  for (const Partition& columns : column_partitions(matrix.columns, widest)) {
    for (long waves = 1; waves <= max_tasks_per_thread(threads); ++waves) {
      const TileGrid grid{Partition::by_count(matrix.rows, std::max(1L, waves * threads / columns.count())),
                          columns};
      const double time = estimated_waves(grid.count(), threads) * (grid.rows.size + filter_cost) *
                          (columns.size + operand_read_cost);
      if (time >= best_time) continue;
      best_time = time;
      best = grid;
    }
  }
  return best;
}

}  // namespace trainer::cpu
