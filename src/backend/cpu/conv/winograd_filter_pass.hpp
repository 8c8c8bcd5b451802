#pragma once

#include "backend/cpu/conv/backward_operands.hpp"
#include "backend/cpu/conv/winograd_blocks.hpp"

namespace trainer::cpu {

/// Computes a 3x3 filter's gradient as a sum over blocks in each Winograd point.
class WinogradFilterPass {
 public:
  WinogradFilterPass(ThreadTeam& team, const ConvShape& shape);

  /// The gradient is complete once these tasks have run, and then those that sum the slices.
  Tasks tasks(const BackwardOperands& operands) const;
  const SplitK& split_k() const { return split_k_; }

 private:
  void run_task(const SplitK::Task& task, int thread, const Source& input,
                const Source& output_gradient) const;
  /// Transforms a tile's sums from points to taps, and stores or adds them.
  void write_tile(WinogradPlanes sums, Tile tile, float* work, float* gradient, bool add) const;

  const ThreadTeam& team_;
  FilterShape filter_;
  WinogradBlocks blocks_;
  SplitK split_k_;
};

}  // namespace trainer::cpu
