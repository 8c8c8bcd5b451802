#pragma once

#include <filesystem>
#include <vector>

#include "commands/screen/baseline.hpp"
#include "commands/screen/rank_result.hpp"
#include "runtime/job.hpp"

namespace trainer::screen {

/// Gives the verdicts, in the log and in the record. Every rank has one, since any may come to lead.
class Conclusion {
 public:
  /// Collective. Reads the baseline and writes the first record, or throws SharedError.
  Conclusion(const Config& config, const Job& job);

  /// Notes what the ranks found out about their devices, and returns what they are to be held to.
  Criteria criteria_for(const Results& results);
  /// Only the leader calls this. Returns the job's exit code.
  ExitCode publish(const Results& results);

 private:
  void describe_job(const Results& results);
  ExitCode judge_and_print(const Results& results, const Criteria& criteria);

  const Config& config_;
  const Job& job_;
  std::optional<Baseline> baseline_;
  Record record_;
  std::filesystem::path path_;
};

}  // namespace trainer::screen
