#pragma once

#include <atomic>
#include <optional>

#include "support/clock.hpp"

namespace trainer {

/// Finds a stopped rank, which cannot report itself. Ranks that are stalled but alive keep telling the next
/// rank so; the one that hears nothing knows whom everybody is waiting for. It costs nothing until a stall,
/// and then the same at any number of ranks.
class RollCall {
 public:
  RollCall(int rank, int size) : previous_((rank + size - 1) % size), next_((rank + 1) % size) {}

  /// Communicator::silent_neighbor(), for the watchdog's thread.
  std::optional<int> ask(double patience_seconds);

  bool is_due() const { return due_; }
  /// Sends and receives, if asked to since the last time. For the thread that calls MPI.
  void serve();

 private:
  int previous_;
  int next_;
  std::atomic<bool> due_{false};
  std::atomic<bool> heard_{false};
  Stopwatch since_asked_;
  Stopwatch silence_;
};

}  // namespace trainer
