#pragma once

#include <filesystem>
#include <string>

#include "telemetry/record.hpp"

namespace trainer {

/// Writes a run's events as MLPerf Training logs them, for ResNet in the open division. Rank 0 has it. Every
/// call rewrites the file atomically.
class MlperfLog {
 public:
  /// Logs the run's settings and its start. A run that `resumes` goes on with the file instead, if there is
  /// one, so that a requeued job leaves one log.
  MlperfLog(std::filesystem::path path, const Record& record, double startup_seconds, bool resumes);

  /// Epochs count from 1.
  void begin_epoch(int epoch);
  void begin_validation(int epoch);
  /// The epoch must have been validated.
  void end_epoch(const EpochSummary& epoch);
  void end_run(const Record& record);

 private:
  void save_or_warn() const;

  std::filesystem::path path_;
  std::string text_;
};

}  // namespace trainer
