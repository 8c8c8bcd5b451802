#include "model/network.hpp"

#include <algorithm>
#include <type_traits>
#include <utility>

namespace trainer {
namespace {

/// With an odd kernel and padding kernel / 2, the output's size does not depend on the kernel.
Shape strided(const Shape& input, int stride, int channels) {
  return {(input.height - 1) / stride + 1, (input.width - 1) / stride + 1, channels};
}

}  // namespace

std::vector<Range> Parameter::chunks() const {
  const std::size_t end = padded().end();
  std::vector<Range> all;
  for (std::size_t offset = range.offset; offset < end; offset += chunk_size)
    all.push_back({offset, std::min(chunk_size, end - offset)});
  return all;
}

const Activation& output_of(const Layer& layer) {
  return std::visit([](const auto& any) -> const Activation& { return any.output; }, layer);
}

std::size_t Network::learned_parameters() const {
  std::size_t count = 0;
  for (const Parameter& parameter : parameters) {
    if (!is_statistic(parameter.role)) count += parameter.range.size;
  }
  return count;
}

void Network::freeze_before(int layer) {
  first_trained_layer = layer;
  const auto mark = [layer](Activation& activation) { activation.is_trained = activation.index >= layer; };
  for (Layer& one : layers) {
    std::visit(
        [&](auto& any) {
          using Kind = std::decay_t<decltype(any)>;
          mark(any.output);
          if constexpr (!std::is_same_v<Kind, InputLayer>) mark(any.input);
          if constexpr (std::is_same_v<Kind, ConvLayer>) {
            if (any.residual) mark(*any.residual);
          }
        },
        one);
  }
}

double Network::training_flops() const {
  double flops = head_flops();
  for (const Layer& layer : layers) {
    if (const auto* conv = std::get_if<ConvLayer>(&layer))
      flops += (conv->input.is_trained ? 3 : conv->output.is_trained ? 2 : 1) * conv->flops();
  }
  return flops;
}

NetworkBuilder::NetworkBuilder(int image_size) {
  add_layer(InputLayer{next_activation({image_size, image_size, 3})});
}

Activation NetworkBuilder::conv(const std::string& conv_name, const std::string& norm_name, Activation input,
                                const ConvOptions& options) {
  mark_shared(input);
  if (options.residual) mark_shared(*options.residual);

  const int channels = options.channels;
  ConvLayer layer;
  layer.name = conv_name;
  layer.input = input;
  layer.output = next_activation(strided(input.shape, options.stride, channels));
  layer.residual = options.residual;
  layer.kernel = options.kernel;
  layer.stride = options.stride;
  layer.groups = options.groups;
  layer.relu = options.relu;
  layer.filter =
      add_parameter(conv_name + ".weight",
                    {channels, layer.inputs_per_group(), options.kernel, options.kernel}, Role::filter);
  layer.scale = add_parameter(norm_name + ".weight", {channels}, Role::scale);
  layer.shift = add_parameter(norm_name + ".bias", {channels}, Role::shift);
  layer.mean = add_parameter(norm_name + ".running_mean", {channels}, Role::running_mean);
  layer.variance = add_parameter(norm_name + ".running_var", {channels}, Role::running_variance);
  return add_layer(std::move(layer));
}

Activation NetworkBuilder::max_pool(Activation input) {
  return add_layer(MaxPoolLayer{input, next_activation(strided(input.shape, 2, input.shape.channels))});
}

Activation NetworkBuilder::average_pool(Activation input) {
  mark_shared(input);
  return add_layer(AveragePoolLayer{input, next_activation(strided(input.shape, 2, input.shape.channels))});
}

Network NetworkBuilder::head(const std::string& name, Activation input, int classes) {
  const Range weight = add_parameter(name + ".weight", {classes, input.shape.channels}, Role::classifier);
  const Range bias = add_parameter(name + ".bias", {classes}, Role::bias);
  add_layer(HeadLayer{input, next_activation({1, 1, classes}), weight, bias});
  return std::move(network_);
}

Activation NetworkBuilder::next_activation(Shape shape) const {
  return {static_cast<int>(network_.layers.size()), shape, !network_.layers.empty()};
}

Range NetworkBuilder::add_parameter(std::string name, std::vector<std::int64_t> shape, Role role) {
  Range range{flat_size_, 1};
  for (const std::int64_t extent : shape) range.size *= extent;
  flat_size_ = (range.end() + Parameter::alignment - 1) / Parameter::alignment * Parameter::alignment;
  network_.parameters.push_back({std::move(name), std::move(shape), role, range});
  return range;
}

Activation NetworkBuilder::add_layer(Layer layer) {
  network_.layers.push_back(std::move(layer));
  network_.boundaries.push_back(flat_size_);
  return output_of(network_.layers.back());
}

void NetworkBuilder::mark_shared(const Activation& activation) {
  for (Layer& layer : network_.layers) {
    auto* conv = std::get_if<ConvLayer>(&layer);
    if (conv != nullptr && conv->input.index == activation.index) conv->shares_input = true;
    auto* pool = std::get_if<AveragePoolLayer>(&layer);
    if (pool != nullptr && pool->input.index == activation.index) pool->shares_input = true;
  }
}

}  // namespace trainer
