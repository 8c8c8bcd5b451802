#include <gtest/gtest.h>

#include <cstdlib>

#include "backend/arena_plan.hpp"
#include "comm/buckets.hpp"
#include "launch/cores.hpp"
#include "model/resnet.hpp"
#include "support/random.hpp"
#include "train/schedule.hpp"

namespace trainer {
namespace {

TEST(ResNet50, HasTorchvisionsSize) {
  const Network network = build_network(find_model("resnet50"), 224, 1000);
  EXPECT_EQ(network.learned_parameters(), 25'557'032U);
  EXPECT_NEAR(network.training_flops(), 24.3e9, 0.05e9);
}

TEST(OtherResNets, HaveTorchvisionsSizes) {
  EXPECT_EQ(build_network(find_model("resnet18"), 224, 1000).learned_parameters(), 11'689'512U);
  EXPECT_EQ(build_network(find_model("resnet101"), 224, 1000).learned_parameters(), 44'549'160U);
}

TEST(SmallStem, KeepsFourTimesTheResolution) {
  EXPECT_EQ(build_network(find_model("resnet18"), 64, 200).head().input.shape.width, 2);
  EXPECT_EQ(build_network(find_model("resnet18"), 64, 200, Stem::small).head().input.shape.width, 8);
}

TEST(Buckets, CoverTheBufferInBackwardOrderAndEndSmall) {
  const Network network = build_network(find_model("resnet50"), 64, 200);
  for (const std::size_t megabytes : {0, 1, 16, 4096}) {
    const std::vector<Bucket> buckets = plan_buckets(network, megabytes << 20);
    std::size_t end = network.flat_size();
    for (const Bucket& bucket : buckets) {
      EXPECT_GT(bucket.range.size, 0U);
      EXPECT_EQ(bucket.range.end(), end);
      EXPECT_EQ(bucket.range.offset, network.boundaries[bucket.first_layer]);
      end = bucket.range.offset;
    }
    EXPECT_EQ(end, 0U);
    EXPECT_GE(buckets.back().first_layer, 1);  // Backward never reaches layer 0.
    EXPECT_LT(buckets.back().range.size * sizeof(float), 2U << 20);
  }
}

TEST(Schedule, WarmsUpFromOneRanksRateAndDecaysInSteps) {
  Config config(Command::train);
  config.schedule.base_lr.set(0.01);
  const LearningRateSchedule schedule(config,
                                      {.batch_size = 32, .batches = 2, .ranks = 4, .warmup_ranks = 4});
  EXPECT_DOUBLE_EQ(schedule.at(0, 0, 10), 0.08 * (1 + 0.1 * 3 / 5) / 4);
  EXPECT_DOUBLE_EQ(schedule.at(4, 9, 10), 0.08);
  for (const auto& [epoch, rate] :
       {std::pair{5, 8e-2}, {29, 8e-2}, {30, 8e-3}, {59, 8e-3}, {60, 8e-4}, {79, 8e-4}, {80, 8e-5}}) {
    EXPECT_DOUBLE_EQ(schedule.at(epoch, 0, 10), rate);
  }
}

TEST(Arena, NeverOverlapsLiveTensorsAndReusesTheRest) {
  Random random{1};
  std::vector<Lifetime> tensors(200);
  std::size_t total = 0;
  for (Lifetime& tensor : tensors) {
    const int first = static_cast<int>(random.below(100));
    tensor = {1 + random.below(5000), first, first + static_cast<int>(random.below(10))};
    total += tensor.bytes;
  }
  const ArenaPlan plan = plan_arena(tensors, 64);
  EXPECT_LT(plan.bytes, total / 4);
  for (std::size_t a = 0; a < tensors.size(); ++a) {
    EXPECT_EQ(plan.offsets[a] % 64, 0U);
    EXPECT_LE(plan.offsets[a] + tensors[a].bytes, plan.bytes);
    for (std::size_t b = 0; b < a; ++b) {
      if (tensors[a].last < tensors[b].first || tensors[b].last < tensors[a].first) continue;
      EXPECT_TRUE(plan.offsets[a] + tensors[a].bytes <= plan.offsets[b] ||
                  plan.offsets[b] + tensors[b].bytes <= plan.offsets[a]);
    }
  }
}

TEST(Threads, FollowTheFlagThenOpenMpThenSlurmThenTheShare) {
  const CpuSet cpus({1000, 1001, 1002, 1003, 1008, 1010, 1011, 1012});  // which no machine here has
  EXPECT_EQ(cpus.to_string(), "1000-1003,1008,1010-1012");
  ASSERT_EQ(unsetenv("OMP_NUM_THREADS") + unsetenv("SLURM_CPUS_PER_TASK"), 0);
  EXPECT_EQ(choose_threads({}, cpus, 2).threads, 4);
  EXPECT_EQ(choose_threads({}, cpus, 16).threads, 1);

  ASSERT_EQ(setenv("SLURM_CPUS_PER_TASK", "48", 1), 0);
  EXPECT_EQ(choose_threads({}, cpus, 2).threads, 4);
  EXPECT_NE(choose_threads({}, cpus, 2).note.find("SLURM_CPUS_PER_TASK asks for 48"), std::string::npos);

  ASSERT_EQ(setenv("OMP_NUM_THREADS", "3,1", 1), 0);
  EXPECT_EQ(choose_threads({}, cpus, 2).threads, 3);
  EXPECT_EQ(choose_threads({}, cpus, 2).note, "");
  EXPECT_EQ(choose_threads({}, cpus, 2).cores, 4);
  EXPECT_EQ(choose_threads(2, cpus, 2).cores, 2);
  EXPECT_EQ(choose_threads(100, cpus, 2).threads, 100);
}

}  // namespace
}  // namespace trainer
