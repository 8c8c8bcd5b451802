#pragma once

#include "measure/record_file.hpp"
#include "tools/screen/rank_result.hpp"

namespace trainer::screen {

/// Gives the verdicts, in the log and in the record. Every rank has one, since any may come to lead.
class ScreenRecord {
 public:
  /// Collective. Reads the baseline and the absent hosts and writes the first record, or throws SharedError.
  ScreenRecord(const Config& config, const Job& job, const std::vector<Node>& nodes);

  /// Notes what the ranks found out about their devices, and returns what they are to be held to.
  Criteria criteria_for(const Results& results);
  /// Only the leader calls this. Returns the job's exit code.
  ExitCode publish(const Results& results);

 private:
  void note_devices(const Results& results);
  ExitCode judge_and_print(const Results& results, const Criteria& criteria);

  const Config& config_;
  const Job& job_;
  std::optional<Baseline> baseline_;
  std::vector<std::string> absent_hosts_;
  RecordFile file_;
  Record& record_ = file_.record();
};

}  // namespace trainer::screen
