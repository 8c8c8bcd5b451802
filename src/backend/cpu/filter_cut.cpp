#include "backend/cpu/filter_cut.hpp"
#include "backend/cpu/tune.hpp"

namespace trainer::cpu {
namespace {

/// Halves the tiles' longer side, but keeps a panel's width for as long as it can. False if it cannot.
bool halve(Grid& grid) {
  const bool by_columns =
      grid.columns.size > std::max(grid.rows.size, panel_floats) || grid.rows.size == line_floats;
  Split& side = by_columns ? grid.columns : grid.rows;
  if (side.size == line_floats) return false;
  side = Split::even(side.total, side.size / 2,
                     by_columns && side.size > panel_floats ? panel_floats : line_floats);
  return true;
}

}  // namespace

FilterCut::FilterCut(Workers& workers, long filter_size, Extent matrix, long terms, Limits limits)
    : workers_(workers),
      filter_size_(filter_size),
      grid_{Split::even(matrix.rows, limits.largest_tile.rows, line_floats),
            Split::even(matrix.columns, limits.largest_tile.columns, panel_floats)} {
  // Small tiles read the tensors more often, and slices write more, so this makes do with fewer pieces.
  const long wanted = ceil_div(workers.wanted_pieces(), TUNE(FD, 2));
  const long most_slices = std::max(1L, terms / limits.shortest_slice);
  while (grid_.count() * most_slices < wanted && halve(grid_)) {
  }
  slices_ = Split::into(terms, std::min(most_slices, ceil_div(wanted, grid_.count())));
  if (slices_.count() > 1) workers.reserve(Scratch::shared, slices_.count() * filter_size);
}

}  // namespace trainer::cpu
