#include <gtest/gtest.h>

#include <array>

#include "traffic/step_count.hpp"

namespace trainer::cpu {
namespace {

TEST(TrafficCounter, CountsFetchesAndWriteBacksOncePerRegionAndCache) {
  using Access = TrafficCounter::Access;
  alignas(1024) const std::array<std::byte, 1024> memory{};
  TrafficCounter counter;
  counter.reset(2, 1 << 20);
  const auto cost = [&](Access kind) {
    const double before = counter.totals().bytes;
    counter.access(kind, memory.data(), memory.size());
    return (counter.totals().bytes - before) / memory.size();
  };
  counter.begin_region(2, {});
  EXPECT_EQ(cost(Access::read), 1);
  EXPECT_EQ(cost(Access::read), 0);
  EXPECT_EQ(cost(Access::write), 1);
  counter.begin_task(1);
  EXPECT_EQ(cost(Access::write), 2);
  counter.begin_region(1, {});
  EXPECT_EQ(cost(Access::read), 1);
  EXPECT_EQ(cost(Access::bypassing_write), 1);
  EXPECT_EQ(counter.totals().regions, 1);
}

TEST(LargeRank, StaysWithinItsTrafficAndItsRegions) {
  const CountedStep step;
  const TrafficCounter::Totals totals = count_step(step, Caches::pooled);
  const double megabytes_per_image = totals.bytes / step.batch / (1 << 20);
  EXPECT_LE(megabytes_per_image, 350);
  EXPECT_LE(totals.regions, 250);
  // A stand-in that stopped counting would pass those, but not these. Each of the 53 layers takes at least
  // two regions.
  EXPECT_GE(megabytes_per_image, 300);
  EXPECT_GE(totals.regions, 106);
}

}  // namespace
}  // namespace trainer::cpu
