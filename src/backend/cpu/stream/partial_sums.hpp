#pragma once

#include <atomic>
#include <span>

#include "backend/cpu/runtime/thread_team.hpp"

namespace trainer::cpu {

/// Batch norm's two sums for each channel. An operation's tasks add to separate slots, so that the totals do
/// not depend on the scheduling. Only one object may be in use at a time, since all share one scratch area.
class PartialSums {
 public:
  /// An operation calls this while it is planned, on behalf of the Sink that it will later be given.
  static void reserve(ThreadTeam& team, long slots, long channels);

  PartialSums(const ThreadTeam& team, long channels) : team_(team), channels_(channels) {}

  /// Returns a slot's memory: the first sum of every channel, followed by the second sum of every channel.
  double* slot_data(long slot);

  /// Adds the slots, in order, to the two halves of `totals`, and zeroes them.
  void reduce_into(std::span<double> totals);

 private:
  const ThreadTeam& team_;
  long channels_;  // The channel count with padding.
  std::atomic<long> used_slots_ = 0;
};

}  // namespace trainer::cpu
