#include <gtest/gtest.h>

#include "checkpoint/checkpoint_names.hpp"
#include "support/error.hpp"

namespace trainer {
namespace {

TEST(CheckpointNames, FollowPythonsFormat) {
  EXPECT_EQ(CheckpointNames("run/c-{epoch}.pth.tar").of_epoch(12), "run/c-12.pth.tar");
  EXPECT_EQ(CheckpointNames("{epoch:03d}/c").of_epoch(7), "007/c");
  EXPECT_EQ(CheckpointNames("c{epoch:02}").of_epoch(123), "c123");
  EXPECT_EQ(CheckpointNames("{a}/{epoch:d}{}").of_epoch(1), "{a}/1{}");
  EXPECT_EQ(CheckpointNames("c-{epoch}.x").mid_epoch(1), "c-midway-b.x");
}

TEST(CheckpointNames, NeedTheEpochOnce) {
  for (const char* format :
       {"", "c", "c}", "{epoch", "{epochs}", "{epoch}/{epoch}", "{epoch:s}", "{epoch:0xd}"})
    EXPECT_THROW(CheckpointNames{format}, InputError) << format;
}

}  // namespace
}  // namespace trainer
