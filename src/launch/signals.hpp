#pragma once

#include <array>
#include <csignal>

namespace trainer {

/// Keeps the stop signals pending until there is a StopSignals. It may be called before any library has
/// started.
void hold_stop_signals();

/// After construction, SIGUSR1, SIGTERM, SIGHUP and the first SIGINT only set a stop flag. The handlers stay
/// installed until the process exits, so that a late signal cannot change its exit code.
class StopSignals {
 public:
  StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;

  bool received() const;

  /// Restores the previous handlers and raises any signal already received. Commands with nothing to save
  /// call this.
  void restore() const;

 private:
  std::array<struct sigaction, 4> previous_{};
};

/// Ends the process if this object outlives its timeout. It guards MPI calls that the watchdog cannot cover.
class Deadline {
 public:
  enum class Waiting { for_mpi_to_start, for_mpi_to_end, for_mpi_to_abort };

  explicit Deadline(Waiting waiting);
  ~Deadline();
  Deadline(const Deadline&) = delete;
  Deadline& operator=(const Deadline&) = delete;
};

}  // namespace trainer
