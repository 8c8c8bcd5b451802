#include "backend/cpu/conv/convolution.hpp"

#include <optional>

#include "backend/cpu/conv/gemm_data_pass.hpp"
#include "backend/cpu/conv/gemm_filter_pass.hpp"
#include "backend/cpu/conv/grouped/passes.hpp"
#include "backend/cpu/conv/onednn_convolution.hpp"
#include "backend/cpu/conv/pointwise_backward_pass.hpp"
#include "backend/cpu/conv/winograd_data_pass.hpp"
#include "backend/cpu/conv/winograd_filter_pass.hpp"

namespace trainer::cpu {
namespace {

/// With few channels the transforms cost more than the multiplications that they save.
bool suits_winograd(const ConvShape& shape) {
  constexpr long min_channels = 32;
  return shape.kernel == 3 && shape.stride == 1 && std::min(shape.inputs, shape.outputs) >= min_channels;
}

/// Computes the filter's gradient with a FilterPass, and then the input's with a DataPass. The small steps of
/// each run alongside the other, so that there are two parallel regions and not four.
template <typename DataPass, typename FilterPass>
class SeparateBackwardPasses {
 public:
  SeparateBackwardPasses(ThreadTeam& team, const ConvShape& shape) : team_(team), filter_pass_(team, shape) {
    if (shape.needs_input_gradient) data_pass_.emplace(team, shape, Direction::backward);
  }

  void run(const BackwardOperands& operands) const {
    const Tasks sum_slices = filter_pass_.split_k().sum_slices(operands.filter_gradient);
    team_.run({filter_pass_.tasks(operands), data_pass_ ? data_pass_->pack(operands.filter) : Tasks{}});
    team_.run({data_pass_
                   ? data_pass_->tasks(operands.output_gradient, operands.filter, *operands.input_gradient)
                   : Tasks{},
               sum_slices});
  }

  std::vector<TaskGrid> task_grids() const {
    std::vector<TaskGrid> grids{filter_pass_.split_k().task_grid()};
    if (data_pass_) grids.push_back(data_pass_->task_grid());
    return grids;
  }

 private:
  const ThreadTeam& team_;
  FilterPass filter_pass_;
  std::optional<DataPass> data_pass_;
};

template <typename ForwardPass, typename BackwardPass>
class ComposedConvolution final : public Convolution {
 public:
  ComposedConvolution(ThreadTeam& team, const ConvShape& shape)
      : team_(team), forward_(team, shape, Direction::forward) {
    if (shape.trains) backward_.emplace(team, shape);
  }

  Tasks pack_for_forward(Filter filter) const override { return forward_.pack(filter); }

  void forward(const Source& input, Filter filter, const Sink& output,
               const Tasks& alongside) const override {
    team_.run({forward_.tasks(input, filter, output), alongside});
  }

  void backward(const BackwardOperands& operands) const override { backward_.value().run(operands); }

  std::vector<TaskGrid> task_grids() const override {
    std::vector<TaskGrid> grids = backward_ ? backward_->task_grids() : std::vector<TaskGrid>{};
    grids.push_back(forward_.task_grid());
    return grids;
  }

 private:
  const ThreadTeam& team_;
  ForwardPass forward_;
  std::optional<BackwardPass> backward_;
};

template <typename DataPass, typename FilterPass>
using ThreePasses = ComposedConvolution<DataPass, SeparateBackwardPasses<DataPass, FilterPass>>;

}  // namespace

std::unique_ptr<Convolution> make_convolution(ThreadTeam& team, const ConvShape& shape,
                                              ConvAlgorithm algorithm) {
  if (algorithm == ConvAlgorithm::direct) return make_onednn_convolution(team, shape);
  if (shape.groups > 1) return std::make_unique<ThreePasses<GroupedDataPass, GroupedFilterPass>>(team, shape);
  if (suits_winograd(shape))
    return std::make_unique<ThreePasses<WinogradDataPass, WinogradFilterPass>>(team, shape);
  if (PointwiseBackwardPass::suits(shape, team.processor())) {
    return std::make_unique<ComposedConvolution<GemmDataPass, PointwiseBackwardPass>>(team, shape);
  }
  return std::make_unique<ThreePasses<GemmDataPass, GemmFilterPass>>(team, shape);
}

}  // namespace trainer::cpu
