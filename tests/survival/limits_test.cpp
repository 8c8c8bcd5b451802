// Limits on time and memory.
#include <gmock/gmock.h>

#include <cstdlib>

#include "launch/slurm.hpp"
#include "runtime/memory_check.hpp"
#include "runtime/time_limit.hpp"
#include "support/duration.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "survival/folder.hpp"

namespace trainer {
namespace {

using ::testing::HasSubstr;

TEST(ParseTime, ReadsTheFormsOfSbatchAndUnits) {
  const std::vector<std::pair<const char*, double>> cases{
      {"0", 0},          {"90", 5400},          {"2:30", 150}, {"24:00:00", 86400}, {"1-2", 93600},
      {"1-2:03", 93780}, {"1-02:03:04", 93784}, {"90s", 90},   {"5m", 300},         {"1.5h", 5400}};
  for (const auto& [text, seconds] : cases) EXPECT_EQ(parse_time(text), seconds) << text;
}

TEST(ParseTime, RefusesAnythingElse) {
  for (const char* text : {"", "UNLIMITED", "INVALID", "-5", "1--2", "5:", ":5", "1:2:3:4", "1e3", "inf",
                           "nan", "1h30m", "5 m", " 5", "5ss"}) {
    EXPECT_FALSE(parse_time(text)) << text;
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

class NodeMemory : public InFolder {
 protected:
  void SetUp() override { forget_slurm(); }
  void TearDown() override {
    forget_slurm();
    InFolder::TearDown();
  }

  static void forget_slurm() {
    for (const char* name : {"SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_MEM_PER_GPU"})
      ASSERT_EQ(unsetenv(name), 0);
  }
  static void set(const char* name, const char* value) { ASSERT_EQ(setenv(name, value, 1), 0); }
  std::size_t limit_mb() const { return node_memory_limit(folder).bytes >> 20; }
  std::string source() const { return node_memory_limit(folder).source; }
};

TEST_F(NodeMemory, IsTheTightestControlGroupAboveTheProcess) {
  write_file(folder / "proc/self/cgroup", "0::/slurm/job_7/step_0\n");
  write_file(folder / "sys/fs/cgroup/slurm/memory.max", "314572800\n");
  write_file(folder / "sys/fs/cgroup/slurm/job_7/memory.max", "209715200\n");
  write_file(folder / "sys/fs/cgroup/slurm/job_7/step_0/memory.max", "max\n");
  write_file(folder / "sys/fs/cgroup/slurm/job_8/memory.max", "1048576\n");
  EXPECT_EQ(limit_mb(), 200);
  EXPECT_EQ(source(), "its control group");
}

TEST_F(NodeMemory, ReadsControlGroupsOfVersion1) {
  write_file(folder / "proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/job\n0::/\n");
  write_file(folder / "sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  write_file(folder / "sys/fs/cgroup/memory/other/memory.limit_in_bytes", "1048576\n");
  write_file(folder / "sys/fs/cgroup/memory/job/memory.limit_in_bytes", "104857600\n");
  EXPECT_EQ(limit_mb(), 100);
}

TEST_F(NodeMemory, FindsTheLimitOfAContainerThatSeesOnlyItsOwnGroup) {
  write_file(folder / "proc/self/cgroup", "0::/docker/abc\n");
  write_file(folder / "sys/fs/cgroup/memory.max", "104857600\n");
  EXPECT_EQ(limit_mb(), 100);
}

TEST_F(NodeMemory, IsWhatSlurmGranted) {
  EXPECT_EQ(source(), "the node");
  set("SLURM_GPUS_ON_NODE", "2");
  set("SLURM_MEM_PER_GPU", "40");
  EXPECT_EQ(limit_mb(), 80);
  forget_slurm();
  set("SLURM_CPUS_ON_NODE", "4");
  set("SLURM_MEM_PER_CPU", "30");
  EXPECT_EQ(limit_mb(), 120);
  set("SLURM_MEM_PER_NODE", "300");
  EXPECT_EQ(limit_mb(), 300);
  set("SLURM_MEM_PER_NODE", "0");
  EXPECT_EQ(source(), "the node");
}

std::size_t bytes_for(BatchSizes sizes) { return 100 + 10 * std::max(sizes.training, sizes.validation / 4); }

std::string refusal(std::size_t limit, BatchSizes sizes) {
  return message_of<InputError>([&] { require_memory({limit, "the node"}, sizes, bytes_for, "ask"); });
}

TEST(RequireMemory, NamesTheLargestBatchThatFits) {
  EXPECT_EQ(require_memory({750, "the node"}, {64}, bytes_for, "ask"), 740);
  for (int fits = 1; fits < 64; ++fits) {
    const std::string advice = "is --batch-size " + std::to_string(fits) + ",";
    EXPECT_THAT(refusal(bytes_for({fits}), {64}), HasSubstr(advice));
    EXPECT_THAT(refusal(bytes_for({fits}) + 9, {64}), HasSubstr(advice));
  }
  EXPECT_THAT(refusal(109, {64}), HasSubstr("no batch size fits"));
}

TEST(RequireMemory, NamesTheFlagsThatAreTooLarge) {
  EXPECT_THAT(refusal(300, {64, 32}), HasSubstr("is --batch-size 20,"));
  EXPECT_THAT(refusal(300, {8, 2048}), HasSubstr("is --val-batch-size 83,"));
  EXPECT_THAT(refusal(300, {0, 2048}), HasSubstr("is --val-batch-size 83,"));
  EXPECT_THAT(refusal(300, {64, 2048}), HasSubstr("is --batch-size 20 with --val-batch-size 20,"));
}

}  // namespace
}  // namespace trainer
