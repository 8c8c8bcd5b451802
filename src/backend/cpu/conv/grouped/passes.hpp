// The passes of a grouped convolution. They have the contracts of GemmDataPass and
// GemmFilterPass.
#pragma once

#include "backend/cpu/conv/backward_operands.hpp"
#include "backend/cpu/conv/grouped/layout.hpp"

namespace trainer::cpu {

/// Backward is forward with the filter mirrored and transposed, on a gradient with zeros where the stride
/// skipped.
class GroupedDataPass {
 public:
  GroupedDataPass(ThreadTeam& team, const ConvShape& shape, Direction direction);

  Tasks pack(Filter filter) const;
  Tasks tasks(const Source& from, Filter filter, const Sink& to) const;
  TaskGrid task_grid() const { return {grid_}; }

 private:
  /// A block's filter has a row for each tap and channel that is read, and a column for each that is written.
  Matrix packed_block(Filter filter, long first_channel) const;
  void run_task(long task, int thread, const Source& from, Filter filter, const Sink& to) const;

  const ThreadTeam& team_;
  GroupedLayout layout_;
  bool is_forward_;
  long step_;      // The positions from one result to the next.
  TileGrid grid_;  // Its matrix is results by channels.
};

class GroupedFilterPass {
 public:
  GroupedFilterPass(ThreadTeam& team, const ConvShape& shape);

  Tasks tasks(const BackwardOperands& operands) const;
  const SplitK& split_k() const { return split_k_; }

 private:
  Interval channels_of(Interval rows) const;
  void run_task(const SplitK::Task& task, int thread, const BackwardOperands& operands) const;

  const ThreadTeam& team_;
  GroupedLayout layout_;
  SplitK split_k_;  // Its matrix has a square of a cache line for each block, so that no tile splits one.
};

}  // namespace trainer::cpu
