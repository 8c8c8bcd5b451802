#pragma once

#include <array>
#include <csignal>

namespace trainer {

/// While it lives, SIGUSR1, SIGTERM and a first SIGINT only ask the process to stop. One at a time.
class StopSignals {
 public:
  StopSignals();
  ~StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;

  bool received() const;

  /// For a command with nothing to save: the signals act as before, starting with any that has come.
  void give_back() const;

 private:
  void restore() const;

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
