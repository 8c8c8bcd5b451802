#include "backend/cpu/conv/convolution.hpp"

#include <optional>

#include "backend/cpu/conv/gemm_data_pass.hpp"
#include "backend/cpu/conv/gemm_filter_pass.hpp"
#include "backend/cpu/conv/onednn_convolution.hpp"
#include "backend/cpu/conv/winograd_data_pass.hpp"
#include "backend/cpu/conv/winograd_filter_pass.hpp"

namespace trainer::cpu {
namespace {

/// With few channels the transforms cost more than the multiplications that they save.
bool suits_winograd(const ConvShape& shape) {
  constexpr long min_channels = 32;
  return shape.kernel == 3 && shape.stride == 1 && std::min(shape.inputs, shape.outputs) >= min_channels;
}

/// A DataPass computes the output or the input's gradient, and a FilterPass computes the filter's gradient.
template <typename DataPass, typename FilterPass>
class ComposedConvolution final : public Convolution {
 public:
  ComposedConvolution(ThreadTeam& team, const ConvShape& shape) : forward_(team, shape, Direction::forward) {
    if (shape.needs_input_gradient) backward_input_.emplace(team, shape, Direction::backward);
    if (shape.trains) backward_filter_.emplace(team, shape);
  }

  void forward(const Source& input, const float* filter, const Sink& output) const override {
    forward_.run(input, filter, output);
  }

  void backward_input(const Source& output_gradient, const float* filter,
                      const Sink& input_gradient) const override {
    backward_input_.value().run(output_gradient, filter, input_gradient);
  }

  void backward_filter(const Source& input, const Source& output_gradient, float* filter_gradient,
                       bool add) const override {
    backward_filter_.value().run(input, output_gradient, filter_gradient, add);
  }

  std::vector<TaskGrid> task_grids() const override {
    std::vector<TaskGrid> grids{forward_.task_grid()};
    if (backward_input_) grids.push_back(backward_input_->task_grid());
    if (backward_filter_) grids.push_back(backward_filter_->task_grid());
    return grids;
  }

 private:
  DataPass forward_;
  std::optional<DataPass> backward_input_;
  std::optional<FilterPass> backward_filter_;
};

}  // namespace

std::unique_ptr<Convolution> make_convolution(ThreadTeam& team, const ConvShape& shape,
                                              ConvAlgorithm algorithm) {
  if (algorithm == ConvAlgorithm::direct) return make_onednn_convolution(team, shape);
  if (suits_winograd(shape)) {
    return std::make_unique<ComposedConvolution<WinogradDataPass, WinogradFilterPass>>(team, shape);
  }
  return std::make_unique<ComposedConvolution<GemmDataPass, GemmFilterPass>>(team, shape);
}

}  // namespace trainer::cpu
