#include "backend/cpu/convolution.hpp"

#include <optional>

#include "backend/cpu/direct.hpp"
#include "backend/cpu/filter_pass.hpp"
#include "backend/cpu/tensor_pass.hpp"
#include "backend/cpu/winograd.hpp"

namespace trainer::cpu {
namespace {

/// With few channels the transforms cost more than the multiplications that they save.
bool suits_winograd(const ConvShape& shape) {
  constexpr long fewest_channels = 32;
  return shape.kernel == 3 && shape.stride == 1 && std::min(shape.inputs, shape.outputs) >= fewest_channels;
}

/// A class for the two passes that give a tensor, and one for the pass that gives the filter's gradient.
template <typename ToTensor, typename ToFilter>
class ThreePasses final : public Convolution {
 public:
  ThreePasses(Workers& workers, const ConvShape& shape) : forward_(workers, shape, Direction::forward) {
    if (shape.needs_input_gradient) input_.emplace(workers, shape, Direction::backward);
    if (shape.trains) filter_.emplace(workers, shape);
  }

  void forward(const Source& input, const float* filter, const Sink& output) const override {
    forward_.run(input, filter, output);
  }

  void backward_input(const Source& output_gradient, const float* filter,
                      const Sink& input_gradient) const override {
    input_.value().run(output_gradient, filter, input_gradient);
  }

  void backward_filter(const Source& input, const Source& output_gradient, float* filter_gradient,
                       bool add) const override {
    filter_.value().run(input, output_gradient, filter_gradient, add);
  }

  std::vector<Pieces> pieces() const override {
    std::vector<Pieces> all{forward_.pieces()};
    if (input_) all.push_back(input_->pieces());
    if (filter_) all.push_back(filter_->pieces());
    return all;
  }

 private:
  ToTensor forward_;
  std::optional<ToTensor> input_;
  std::optional<ToFilter> filter_;
};

}  // namespace

ConvShape ConvShape::of(const ConvLayer& layer, long batch, Mode mode, Type type) {
  const Shape& input = layer.input.shape;
  const bool trains = mode == Mode::training;
  return {.batch = batch,
          .height = input.height,
          .width = input.width,
          .inputs = input.channels,
          .outputs = layer.output.shape.channels,
          .kernel = layer.kernel,
          .stride = layer.stride,
          .type = type,
          .trains = trains,
          .needs_input_gradient = trains && layer.needs_input_gradient()};
}

std::unique_ptr<Convolution> make_convolution(Workers& workers, const ConvShape& shape,
                                              ConvAlgorithm algorithm) {
  if (algorithm == ConvAlgorithm::direct) return make_direct_convolution(workers, shape);
  if (suits_winograd(shape)) {
    return std::make_unique<ThreePasses<WinogradTensorPass, WinogradFilterPass>>(workers, shape);
  }
  return std::make_unique<ThreePasses<TensorPass, FilterPass>>(workers, shape);
}

}  // namespace trainer::cpu
