#include "launch/slurm.hpp"

#include <fmt/format.h>

#include <array>
#include <cstdio>
#include <ctime>
#include <fstream>
#include <string>
#include <string_view>

#include "support/duration.hpp"
#include "support/environment.hpp"

namespace trainer {
namespace {

std::optional<std::string> query_squeue(long job) {
  const std::string command =
      fmt::format("timeout 10 squeue -h -t running -j {} -o '%A %L' 2>/dev/null", job);
  // NOLINTNEXTLINE(bugprone-command-processor): the command holds nothing but a number.
  std::FILE* const output = popen(command.c_str(), "r");
  if (output == nullptr) return std::nullopt;
  // One task of a job array has the array's id, for which squeue lists them all.
  const std::string own = fmt::format("{} ", job);
  std::optional<std::string> left;
  for (std::array<char, 128> buffer{}; std::fgets(buffer.data(), buffer.size(), output) != nullptr;) {
    const std::string_view line = buffer.data();
    if (line.starts_with(own)) left = line.substr(own.size(), line.find('\n') - own.size());
  }
  return pclose(output) == 0 ? left : std::nullopt;
}

}  // namespace

std::optional<long> slurm_job_id() { return environment_number("SLURM_JOB_ID"); }

bool runs_in_batch_script() {
  // A task's parent is its step's slurmstepd, which calls itself "slurmstepd: [JOB.batch]" or "[JOB.STEP]".
  std::ifstream status(fmt::format("/proc/{}/status", environment_number("SLURM_TASK_PID").value_or(0)));
  std::string word, parent, title;
  while (status >> word && word != "PPid:") {
  }
  status >> parent;
  std::getline(std::ifstream(fmt::format("/proc/{}/cmdline", parent)), title, '\0');
  return title.starts_with(fmt::format("slurmstepd: [{}.batch", slurm_job_id().value_or(0)));
}

std::optional<double> job_seconds_left() {
  const std::optional<long> job = slurm_job_id();
  if (!job) return std::nullopt;
  // SLURM sets this since 23.02. It is stale once a job has been extended or suspended, so squeue comes
  // first.
  const std::optional<long> end = environment_number("SLURM_JOB_END_TIME");

  if (const std::optional<std::string> left = query_squeue(*job)) return parse_time(*left);
  if (end && *end > std::time(nullptr)) return static_cast<double>(*end - std::time(nullptr));
  return std::nullopt;
}

}  // namespace trainer
