#include "backend/cpu/conv/conv_shape.hpp"

namespace trainer::cpu {

ConvShape ConvShape::of(const ConvLayer& layer, long batch, Mode mode, ElementType type) {
  const Shape& input = layer.input.shape;
  const bool trains = mode == Mode::training;
  return {.batch = batch,
          .height = input.height,
          .width = input.width,
          .inputs = input.channels,
          .outputs = layer.output.shape.channels,
          .kernel = layer.kernel,
          .stride = layer.stride,
          .groups = layer.groups,
          .type = type,
          .trains = trains,
          .needs_input_gradient = trains && layer.needs_input_gradient()};
}

}  // namespace trainer::cpu
