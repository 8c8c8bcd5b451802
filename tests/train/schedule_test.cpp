#include <gtest/gtest.h>

#include "train/schedule.hpp"
#include "train/time_left.hpp"

namespace trainer {
namespace {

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

TEST(TimeLimit, LeavesRoomForTwoStepsAndTheWrite) {
  EXPECT_FALSE(TimeLimit().is_near());
  TimeLimit hour(3600);
  hour.note_step(1700);
  EXPECT_FALSE(hour.is_near());
  hour.note_step(1770);
  hour.note_step(1);
  EXPECT_TRUE(hour.is_near());
}

}  // namespace
}  // namespace trainer
