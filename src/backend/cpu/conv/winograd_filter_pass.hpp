#pragma once

#include "backend/cpu/conv/winograd_blocks.hpp"
#include "backend/cpu/gemm/split_k.hpp"

namespace trainer::cpu {

/// Computes a 3x3 filter's gradient as a sum over blocks in each Winograd point.
class WinogradFilterPass {
 public:
  WinogradFilterPass(ThreadTeam& team, const ConvShape& shape);

  void run(const Source& input, const Source& output_gradient, float* filter_gradient, bool add) const;
  TaskGrid task_grid() const { return split_k_.task_grid(); }

 private:
  /// Transforms a tile's sums from points to taps, and stores or adds them.
  void write_tile(WinogradPlanes sums, Tile tile, float* work, float* gradient, bool add) const;

  const ThreadTeam& team_;
  FilterShape filter_;
  WinogradBlocks blocks_;
  SplitK split_k_;
};

}  // namespace trainer::cpu
