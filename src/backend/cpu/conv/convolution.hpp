#pragma once

#include <memory>
#include <vector>

#include "backend/cpu/conv/backward_operands.hpp"
#include "backend/cpu/conv/conv_shape.hpp"
#include "backend/cpu/runtime/thread_team.hpp"
#include "config/choices.hpp"

namespace trainer::cpu {

/// The passes of one ConvShape. Filters and their gradients have the layout of the flat buffers.
class Convolution {
 public:
  virtual ~Convolution() = default;

  /// These tasks, of which there may be none, must have run before forward() is given `filter`.
  virtual Tasks pack_for_forward(Filter filter) const = 0;
  /// With a 1x1 filter and stride 1, each element of `input` is read exactly once with Visit::first.
  ///
  /// The `alongside` tasks run in the same parallel region. They must not depend on the pass, and may use no
  /// scratch memory but their thread's and the other area for packed filters.
  virtual void forward(const Source& input, Filter filter, const Sink& output,
                       const Tasks& alongside) const = 0;
  virtual void backward(const BackwardOperands& operands) const = 0;

  /// Returns the tasks of each pass, so that tests can check the load balance. The list is empty if oneDNN
  /// divides the work.
  virtual std::vector<TaskGrid> task_grids() const = 0;
};

/// Any algorithm but ConvAlgorithm::direct gives our own kernels.
std::unique_ptr<Convolution> make_convolution(ThreadTeam& team, const ConvShape& shape,
                                              ConvAlgorithm algorithm);

}  // namespace trainer::cpu
