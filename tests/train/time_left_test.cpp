#include "train/time_left.hpp"

#include <gtest/gtest.h>

namespace trainer {
namespace {

/// The run has ten steps an epoch, and trains at 32, 32, 48 and 64 px.
class TimeLeft : public ::testing::Test {
 protected:
  TimeLeft() {
    config.training.epochs.set(4);
    config.augmentation.start_image_size.set(32);
    config.data.image_size.set(64);
  }

  double seconds_left(std::optional<double> full_size_step) const {
    return estimate_progress(state, config, 105, full_size_step).seconds_left.value_or(-1);
  }

  Config config{Command::train};
  RunState state{
      .epochs = {{.epoch = 1, .seconds = 10}}, .position = 50, .seconds = 5, .split = {.batch_size = 10}};
};

TEST_F(TimeLeft, GrowsWithThePixelsTowardsTheTimedStep) {
  EXPECT_DOUBLE_EQ(seconds_left(std::nullopt), 5 + 22.5 + 40);
  EXPECT_DOUBLE_EQ(seconds_left(2.2), 5 + 15 + 22);
  // A step that waits for its images is no faster at the full size, whatever the trial gave.
  EXPECT_DOUBLE_EQ(seconds_left(0.5), 5 + 10 + 10);
}

TEST_F(TimeLeft, CountsValidationsThatGrowAlike) {
  state.epochs.back().val_seconds = 1;
  EXPECT_DOUBLE_EQ(seconds_left(2.2), 5 + 15 + 22 + 1 + 1.5 + 2.2);
}

TEST_F(TimeLeft, TakesTheRunsOwnSpeedAtTheFullSize) {
  state.epochs.assign(3, {.seconds = 10});
  EXPECT_DOUBLE_EQ(seconds_left(9), 5);
}

}  // namespace
}  // namespace trainer
