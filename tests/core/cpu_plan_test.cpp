// What can be known, without timing it, of how the CPU back end spreads over a large node.
#include <gtest/gtest.h>

#include "backend/cpu/convolution.hpp"
#include "model/resnet.hpp"

namespace trainer::cpu {
namespace {

TEST(Grid, CoversItsMatrixOnceWithinTheLargestTile) {
  for (const long rows : {1, 7, 100, 1568}) {
    for (const long columns : {16, 48, 160, 2048}) {
      for (const long wanted : {1, 16, 768}) {
        const Grid grid = make_grid({rows, columns}, {384, 256}, wanted);
        long elements = 0;
        for (long i = 0; i < grid.count(); ++i) elements += grid[i].rows.size * grid[i].columns.size;
        EXPECT_EQ(elements, rows * columns);
        EXPECT_EQ(grid[grid.count() - 1].rows.end(), rows);
        EXPECT_EQ(grid[grid.count() - 1].columns.end(), columns);
        EXPECT_LE(grid.rows.size, 384);
        EXPECT_LE(grid.columns.size, 256);
        EXPECT_TRUE(grid.columns.count() == 1 || grid.columns.size % panel_floats == 0 ||
                    panel_floats % grid.columns.size == 0);
      }
    }
  }
}

}  // namespace
}  // namespace trainer::cpu
