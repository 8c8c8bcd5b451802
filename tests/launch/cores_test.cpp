#include <gtest/gtest.h>

#include <cstdlib>

#include "launch/cores.hpp"

namespace trainer {
namespace {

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
