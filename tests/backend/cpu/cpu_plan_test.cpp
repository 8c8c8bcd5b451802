// Checks, without timing anything, how evenly the CPU back end divides its work on a large node.
#include <gtest/gtest.h>

#include <queue>

#include "backend/cpu/conv/convolution.hpp"
#include "backend/cpu/conv/image_patches.hpp"
#include "model/resnet.hpp"

namespace trainer::cpu {
namespace {

TEST(TileGrid, CoversItsMatrixOnceWithinTheLargestTile) {
  for (const long rows : {1, 7, 100, 1568}) {
    for (const long columns : {16, 48, 160, 2048}) {
      for (const long threads : {1, 2, 192}) {
        const TileGrid grid = choose_tile_grid({rows, columns}, 256, threads);
        long elements = 0;
        for (long i = 0; i < grid.count(); ++i) elements += grid[i].rows.size * grid[i].columns.size;
        EXPECT_EQ(elements, rows * columns);
        EXPECT_EQ(grid[grid.count() - 1].rows.end(), rows);
        EXPECT_EQ(grid[grid.count() - 1].columns.end(), columns);
        EXPECT_LE(grid.columns.size, 256);
        EXPECT_TRUE(grid.columns.count() == 1 || grid.columns.size % panel_floats == 0 ||
                    panel_floats % grid.columns.size == 0);
      }
    }
  }
}

/// Returns the share of the threads' time that is work, if each takes the next task as it becomes free.
double utilization(const TaskGrid& tasks, int threads) {
  std::priority_queue<long, std::vector<long>, std::greater<>> busy_until({}, std::vector<long>(threads));
  long total = 0, end = 0;
  for (long task = 0; task < tasks.slices * tasks.grid.count(); ++task) {
    const Tile tile = tasks.grid[task % tasks.grid.count()];
    const long done = busy_until.top() + tile.rows.size * tile.columns.size;
    busy_until.pop();
    busy_until.push(done);
    total += tile.rows.size * tile.columns.size;
    end = std::max(end, done);
  }
  return 1.0 * total / threads / end;
}

class LargeNode : public ::testing::TestWithParam<std::tuple<int, int, int>> {};

TEST_P(LargeNode, EveryPassHasEvenTasksForAllThreads) {
  const auto [threads, image_size, batch] = GetParam();
  ThreadTeam team(threads, Processor{.has_spare_adders = true});
  double work = 0, time = 0, worst = 1;
  for (const Layer& layer : build_network(find_model("resnet50"), image_size, 200).layers) {
    const auto* const conv = std::get_if<ConvLayer>(&layer);
    if (conv == nullptr) continue;
    ConvShape shape = ConvShape::of(*conv, batch, Mode::training, ElementType::fp32);
    if (!conv->needs_input_gradient()) shape = ImagePatches::pointwise(shape);
    for (const TaskGrid& tasks : make_convolution(team, shape, ConvAlgorithm::fused)->task_grids()) {
      const double share = utilization(tasks, threads);
      worst = std::min(worst, share);
      work += conv->flops();
      time += conv->flops() / share;
    }
  }
  std::cout << threads << " threads, " << image_size << " px, batch " << batch << ": " << work / time
            << " overall, " << worst << " at worst, " << (team.reserved_bytes() >> 20) << " MB of scratch\n";
  EXPECT_GE(worst, 0.65);
  EXPECT_GE(work / time, 0.9);
  // The limit allows two transformed filters for the team and a few tiles for each thread.
  EXPECT_LE(team.reserved_bytes(), (100 + 4L * threads) << 20);
}

INSTANTIATE_TEST_SUITE_P(Cpu, LargeNode,
                         ::testing::Combine(::testing::Values(48, 192), ::testing::Values(64, 224),
                                            ::testing::Values(32, 100, 256)));

}  // namespace
}  // namespace trainer::cpu
