#include "backend/cpu/tiling.hpp"

#include <array>

namespace trainer::cpu {

Grid make_grid(Extent matrix, Extent largest, long wanted) {
  // The first floor costs a product next to nothing. The second is for more threads than such tiles.
  constexpr std::array<Extent, 2> floors{{{48, 4 * line_floats}, {8, line_floats}}};

  Grid grid{Split::even(matrix.rows, largest.rows),
            Split::even(matrix.columns, largest.columns, line_floats)};
  for (const Extent& floor : floors) {
    while (grid.count() < wanted) {
      const bool rows_can_halve = grid.rows.size >= 2 * floor.rows;
      const bool columns_can_halve = grid.columns.size >= 2 * floor.columns;
      if (columns_can_halve && (!rows_can_halve || grid.columns.size >= grid.rows.size)) {
        grid.columns = Split::even(matrix.columns, ceil_div(grid.columns.size, 2), line_floats);
      } else if (rows_can_halve) {
        grid.rows = Split::even(matrix.rows, ceil_div(grid.rows.size, 2));
      } else {
        break;
      }
    }
    wanted = ceil_div(wanted, 2);
  }
  return grid;
}

}  // namespace trainer::cpu
