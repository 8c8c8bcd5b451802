#pragma once

#include <vector>

#include "backend/cpu/conv/backward_operands.hpp"
#include "backend/cpu/conv/conv_shape.hpp"
#include "backend/cpu/gemm/packed_filter.hpp"

namespace trainer::cpu {

/// Computes both gradients of a 1x1 convolution of stride 1 from one read of its input and of its output's
/// gradient. A task takes a slice of the pixels, all output channels and some of the input channels.
class PointwiseBackwardPass {
 public:
  /// Returns whether a task's part of the filter and of its gradient fit the cache, without the tasks reading
  /// more than separate passes would.
  static bool suits(const ConvShape& shape, const Processor& processor);

  PointwiseBackwardPass(ThreadTeam& team, const ConvShape& shape);

  void run(const BackwardOperands& operands) const;
  std::vector<TaskGrid> task_grids() const { return {split_k_.task_grid()}; }

 private:
  void run_task(long index, int thread, const BackwardOperands& operands) const;

  const ThreadTeam& team_;
  FilterShape shape_;
  SplitK split_k_;  // Its matrix is outputs by inputs.
  GemmMethod method_;
  PackedFilter filter_;
};

}  // namespace trainer::cpu
