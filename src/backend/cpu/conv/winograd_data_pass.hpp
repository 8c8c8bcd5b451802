#pragma once

#include "backend/cpu/conv/winograd_filter.hpp"

namespace trainer::cpu {

/// Computes a 3x3 convolution's output, or, with the filter rotated by 180 degrees, its input's gradient.
class WinogradDataPass {
 public:
  WinogradDataPass(ThreadTeam& team, const ConvShape& shape, Direction direction);

  /// These tasks must have run before those of the pass itself.
  Tasks pack(Filter filter) const { return filter_.pack(filter); }
  Tasks tasks(const Source& from, Filter filter, const Sink& to) const;
  TaskGrid task_grid() const { return {grid_}; }

 private:
  void run_task(long task, int thread, const Source& from, Filter filter, const Sink& to) const;

  const ThreadTeam& team_;
  WinogradBlocks blocks_;
  WinogradFilter filter_;
  TileGrid grid_;
  Partition depth_;
  long chunk_blocks_;
};

}  // namespace trainer::cpu
