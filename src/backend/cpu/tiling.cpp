#include "backend/cpu/tiling.hpp"

#include <cmath>

namespace trainer::cpu {

std::vector<Split> column_splits(long columns, long widest) {
  std::vector<Split> splits{Split::even(columns, widest, panel_floats)};
  for (long size = splits.back().size; size > line_floats; size = splits.back().size) {
    splits.push_back(size > panel_floats
                         ? Split::even(columns, size / 2, panel_floats)
                         : Split{columns, size > 2 * line_floats ? 2 * line_floats : line_floats});
  }
  return splits;
}

Grid make_grid(Extent matrix, long widest, long threads, long filter_cost) {
  Grid best;
  double least = INFINITY;
  for (const Split& columns : column_splits(matrix.columns, widest)) {
    for (long rounds = 1; rounds <= most_rounds(threads); ++rounds) {
      const Grid grid{Split::into(matrix.rows, std::max(1L, rounds * threads / columns.count())), columns};
      const double time = rounds_taken(grid.count(), threads) * (grid.rows.size + filter_cost) *
                          (columns.size + reading_cost);
      if (time >= least) continue;
      least = time;
      best = grid;
    }
  }
  return best;
}

}  // namespace trainer::cpu
