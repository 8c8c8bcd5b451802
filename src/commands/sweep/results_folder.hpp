#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "commands/sweep/options.hpp"
#include "commands/sweep/plan.hpp"

namespace trainer::sweep {

/// Knows where a sweep's records and logs go, and which of its runs are done. Each kind of work has folders
/// of its own, so that the record of another kind never counts as done. A sweep resumes by the names of those
/// folders and of its jobs, so they must stay the same in every version.
class ResultsFolder {
 public:
  explicit ResultsFolder(const SweepRequest& request);

  /// Throws InputError.
  void create() const;

  const std::filesystem::path& root() const { return root_; }
  std::filesystem::path report() const { return root_ / "report"; }
  std::filesystem::path records() const { return root_ / "records" / work_label_; }
  std::filesystem::path logs() const { return root_ / "logs" / work_label_; }
  std::filesystem::path record(const SweepRun& run) const { return records() / (run.name() + ".json"); }
  std::filesystem::path log(const SweepRun& run) const { return logs() / (run.name() + ".log"); }

  /// Returns the name by which the queue knows a job of this sweep. `job` is a number of nodes, or "report".
  std::string job_name(const std::string& job) const;

  /// Returns the runs that have no completed record.
  std::vector<SweepRun> missing(std::vector<SweepRun> runs) const;

 private:
  std::filesystem::path root_;
  std::string
      work_label_;  ///< The device, the scaling and a digest of the bench flags, as in "cpu-weak4-6e340b9c".
  std::string sweep_id_;  ///< A digest of the folder's real path and the label.
};

}  // namespace trainer::sweep
