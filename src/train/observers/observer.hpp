// The logs of a training, which follow its epoch loop on rank 0.
#pragma once

#include <filesystem>
#include <memory>

#include "record/record.hpp"

namespace trainer {

class EpochObserver {
 public:
  virtual ~EpochObserver() = default;

  /// Epochs count from 1.
  virtual void begin_epoch(int /*epoch*/) {}
  virtual void begin_validation(int /*epoch*/) {}
  virtual void end_epoch(const EpochSummary& epoch, double seconds_left) = 0;
  /// It alone may throw, since until then the run is worth more than its logs.
  virtual void end_run(const Record& /*record*/) {}
};

/// Prints a line for each of the `epochs`.
std::unique_ptr<EpochObserver> make_console_log(int epochs);

/// Writes one TensorBoard event file, with the reference script's tags by epoch from 0. A resumed run starts
/// another beside it, which tells TensorBoard to drop what older files hold from `first_epoch` on. If
/// `folder` has the events of another run, they go into a folder within it.
std::unique_ptr<EpochObserver> make_tensorboard_log(const std::filesystem::path& folder, std::uint64_t run,
                                                    int first_epoch);

/// Writes the events of a run with validation as MLPerf Training logs them, for ResNet in the open division.
/// A run that `resumes` goes on with the file, if there is one, so that a requeued job leaves one log.
std::unique_ptr<EpochObserver> make_mlperf_log(const std::filesystem::path& path, const Record& record,
                                               double startup_seconds, bool resumes);

}  // namespace trainer
