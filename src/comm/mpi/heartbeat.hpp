#pragma once

#include <atomic>
#include <optional>

#include "support/clock.hpp"

namespace trainer {

/// Identifies a hung rank, which cannot report itself. During a stall, each live rank sends heartbeats to the
/// next one in a ring, so a rank that receives none knows that its predecessor is hung. Nothing is sent until
/// a stall, and the cost per rank does not depend on the job's size.
class Heartbeat {
 public:
  Heartbeat(int rank, int size) : previous_((rank + size - 1) % size), next_((rank + 1) % size) {}

  /// Implements Communicator::silent_neighbor(), on the watchdog's thread.
  std::optional<int> silent_neighbor(double patience_seconds);

  bool is_due() const { return due_; }
  /// Sends and receives heartbeats if one is due. Only the thread that calls MPI may call it.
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
