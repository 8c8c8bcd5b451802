#pragma once

#include <array>
#include <atomic>
#include <span>

#include "backend/cpu/runtime/thread_team.hpp"

namespace trainer::cpu {

/// Batch norm's two sums for each channel. An operation's tasks add to separate slots, so that the totals do
/// not depend on the scheduling. Only one object may be in use at a time, since all share one scratch area.
///
/// The slots form groups. The task that finishes a group adds it up in order, and so leaves so little for the
/// end that it needs no parallel region.
class PartialSums {
 public:
  /// An operation calls this while it is planned, on behalf of the Sink that it will later be given.
  static void reserve(ThreadTeam& team, long slots, long channels);

  PartialSums(const ThreadTeam& team, long channels) : team_(team), channels_(channels) {}

  /// Returns a slot's memory: the first sum of every channel, followed by the second sum of every channel.
  double* slot_data(long slot) const;
  /// Each task of `grid` calls this after its last write to the slot grid.row_of(task).
  void finish_task(const TileGrid& grid, long task);

  /// Adds the groups, in order, to the two halves of `totals`, and makes this object ready for another
  /// operation.
  void reduce_into(std::span<double> totals);

 private:
  static constexpr long max_groups = 16;

  /// Adds every `step`-th slot of `slots` to the first, and zeroes it, as the next operation expects.
  void fold(Interval slots, long step) const;

  const ThreadTeam& team_;
  long channels_;  // The channel count with padding.
  Partition groups_;
  std::array<std::atomic<long>, max_groups> finished_tasks_{};
};

}  // namespace trainer::cpu
