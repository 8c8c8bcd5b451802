#include "backend/cpu/tiling.hpp"

#include <array>

namespace trainer::cpu {
namespace {

Split narrowed(const Split& columns) {
  if (columns.size > panel_floats) return Split::even(columns.total, columns.size / 2, panel_floats);
  return {columns.total, columns.size > 2 * line_floats ? 2 * line_floats : line_floats};
}

}  // namespace

Grid make_grid(Extent matrix, Extent largest, long wanted) {
  // The first floor costs a product next to nothing. The others are for more threads than such tiles.
  constexpr std::array<Extent, 3> floors{{{48, panel_floats}, {12, panel_floats}, {4, line_floats}}};

  Grid grid{{}, Split::even(matrix.columns, largest.columns, panel_floats)};
  for (const Extent& floor : floors) {
    const auto rows = [&] { return ceil_div(matrix.rows, ceil_div(wanted, grid.columns.count())); };
    while (rows() < floor.rows && grid.columns.size > floor.columns) grid.columns = narrowed(grid.columns);
    grid.rows = Split::even(matrix.rows, std::min(std::max(rows(), floor.rows), largest.rows));
    if (rows() >= floor.rows) break;
    wanted = ceil_div(wanted, 2);
  }
  return grid;
}

}  // namespace trainer::cpu
