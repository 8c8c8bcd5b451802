#pragma once

#include <array>
#include <csignal>

namespace trainer {

/// From here on, SIGUSR1, SIGTERM and a first SIGINT only ask the process to stop. That lasts until it exits,
/// so that a late signal cannot spoil its exit code.
class StopSignals {
 public:
  StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;

  bool received() const;

  /// For a command with nothing to save: the signals act as before, starting with any that has come.
  void give_back() const;

 private:
  std::array<struct sigaction, 3> previous_{};
};

/// Ends the process if it lives too long. It guards the MPI calls that no watchdog can.
class Deadline {
 public:
  enum class Waiting { for_mpi_to_start, for_mpi_to_end, for_mpi_to_abort };

  explicit Deadline(Waiting waiting);
  ~Deadline();
  Deadline(const Deadline&) = delete;
  Deadline& operator=(const Deadline&) = delete;
};

}  // namespace trainer
