#pragma once

#include <memory>
#include <vector>

#include "backend/cpu/conv/conv_shape.hpp"
#include "backend/cpu/runtime/thread_team.hpp"
#include "backend/cpu/stream/source_sink.hpp"
#include "config/choices.hpp"

namespace trainer::cpu {

/// The three passes of one ConvShape. Filters and their gradients have the layout of the flat buffers.
class Convolution {
 public:
  virtual ~Convolution() = default;

  /// With a 1x1 filter and stride 1, each element of `input` is read exactly once with Visit::first.
  virtual void forward(const Source& input, const float* filter, const Sink& output) const = 0;
  virtual void backward_input(const Source& output_gradient, const float* filter,
                              const Sink& input_gradient) const = 0;
  virtual void backward_filter(const Source& input, const Source& output_gradient, float* filter_gradient,
                               bool add) const = 0;

  /// Returns the tasks of each pass, so that tests can check the load balance. The list is empty if oneDNN
  /// divides the work.
  virtual std::vector<TaskGrid> task_grids() const = 0;
};

std::unique_ptr<Convolution> make_convolution(ThreadTeam& team, const ConvShape& shape,
                                              ConvAlgorithm algorithm);

}  // namespace trainer::cpu
