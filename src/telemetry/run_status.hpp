// Reads back from run records how far each training has come.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace trainer {

struct RunStatus {
  std::string name;  ///< This is --name, or else the record's path.
  std::string status;
  std::string error;
  double seconds_since_written = 0;
  double epochs_done = 0;
  int epochs = 0;
  std::optional<double> images_per_second;
  std::optional<double> top1;
  std::optional<double> best_top1;
  std::optional<double> seconds_left;
};

/// Returns the trainings whose records are `path` or lie below it, in order of their start. A run of several
/// jobs has the status of its last. It warns of files that it cannot read, and throws InputError for `path`.
std::vector<RunStatus> read_run_statuses(const std::filesystem::path& path);

}  // namespace trainer
