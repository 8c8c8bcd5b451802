#include "backend/cpu/filter_cut.hpp"

#include <cmath>

namespace trainer::cpu {

FilterCut::FilterCut(Workers& workers, long filter_size, Extent matrix, long terms, Extent largest_tile)
    : workers_(workers), filter_size_(filter_size) {
  // Writing a sum out, and reading it again if it is partial, each cost about as much as this many terms.
  constexpr long writing_cost = 16;
  const long threads = workers.threads();
  double least = INFINITY;
  for (const Split& rows : column_splits(matrix.rows, largest_tile.rows)) {
    for (const Split& columns : column_splits(matrix.columns, largest_tile.columns)) {
      const Grid grid{rows, columns};
      for (long rounds = 0; rounds <= most_rounds(threads); ++rounds) {
        const Split slices = Split::into(terms, std::max(1L, rounds * threads / grid.count()));
        const double time = rounds_taken(grid.count() * slices.count(), threads) *
                            (rows.size + reading_cost) * (columns.size + reading_cost) *
                            (slices.size + (slices.count() > 1 ? 2 : 1) * writing_cost);
        if (time >= least) continue;
        least = time;
        grid_ = grid;
        slices_ = slices;
      }
    }
  }
  if (slices_.count() > 1) workers.reserve(Scratch::shared, slices_.count() * filter_size);
}

}  // namespace trainer::cpu
