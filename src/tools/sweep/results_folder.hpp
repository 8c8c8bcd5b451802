#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "config/config.hpp"
#include "tools/sweep/options.hpp"
#include "tools/sweep/plan.hpp"

namespace trainer::sweep {

/// Knows where a sweep's records and logs go, and which of its runs are done. Each kind of work has folders
/// of its own, so that the record of another kind never counts as done.
class ResultsFolder {
 public:
  /// `bench` is what `trainer bench` makes of the flags of a point.
  ResultsFolder(const SweepRequest& request, const Config& bench);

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
  bool is_done(const SweepRun& run) const;

  SweepRequest request_;
  std::filesystem::path root_;
  std::string work_label_;  ///< The device, the scaling and a digest of the work, as in "cpu-weak4-6e340b9c".
  std::string sweep_id_;    ///< A digest of the folder's real path and the label.
};

}  // namespace trainer::sweep
