#include "backend/cuda/norm_runner.hpp"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <variant>

namespace trainer::cuda {

NormRunner::NormRunner(const Device& device, const Plan& plan, const TensorArena& arena,
                       CudaParameters& parameters, CudaProfiler& profiler)
    : queue_(device.queue()),
      norm_group_(plan.norm_group),
      arena_(arena),
      fusion_(arena.fusion()),
      parameters_(parameters),
      profiler_(profiler) {
  int channels = vector_width;
  for (const Layer& layer : plan.network.layers) {
    if (std::holds_alternative<ConvLayer>(layer))
      channels = std::max(channels, output_of(layer).shape.channels);
  }
  const std::size_t counters = kernels::arrival_count(channels);
  arrivals_ = DeviceArray<unsigned>(counters);
  device.stream().zero(arrivals_.data(), counters * sizeof(unsigned));
}

void NormRunner::forward(const ConvLayer& layer, Pass pass) {
  const kernels::BatchNorm norm = batch_norm(layer, pass);
  profiler_.begin_kernel("batch norm: statistics");
  if (pass.mode == Mode::training && layer.output.is_trained) {
    kernels::use_batch_statistics(queue_, norm, parameters_.gradient_sink(layer.mean, pass.accumulate),
                                  parameters_.gradient_sink(layer.variance, pass.accumulate));
  } else {
    kernels::use_running_statistics(queue_, norm, parameters_.weights(layer.mean),
                                    parameters_.weights(layer.variance));
  }
  if (fusion_.is_folded(layer.output)) return;
  profiler_.begin_kernel("batch norm: apply");
  kernels::normalize(queue_, norm, residual(layer, pass.mode),
                     arena_.tensor(pass.mode, layer.output, TensorKind::output).data);
}

void NormRunner::forward(const MaxPoolLayer& layer, Mode mode) {
  const Tensor& output = arena_.tensor(mode, layer.output, TensorKind::output);
  profiler_.begin_kernel("max pool");
  if (fusion_.is_folded(layer.input)) {
    kernels::normalize_and_pool(queue_, batch_norm(fusion_.conv_of(layer.input), {mode}), output,
                                winners(layer, mode));
  } else {
    kernels::max_pool(queue_, arena_.tensor(mode, layer.input, TensorKind::output), output,
                      winners(layer, mode).taps);
  }
}

void NormRunner::forward(const HeadLayer& layer, Mode mode) {
  void* const features = arena_.tensor(mode, layer.output, TensorKind::features).data;
  profiler_.begin_kernel("average pool");
  if (fusion_.is_folded(layer.input)) {
    const ConvLayer& last = fusion_.conv_of(layer.input);
    kernels::normalize_and_average(queue_, batch_norm(last, {mode}), residual(last, mode), features);
  } else {
    kernels::average_pool(queue_, arena_.tensor(mode, layer.input, TensorKind::output), features);
  }
}

void NormRunner::backward(const HeadLayer& layer) {
  if (fusion_.is_folded(layer.input)) return;
  profiler_.begin_kernel("average pool: backward");
  kernels::expand_gradient(queue_, {averaged_term(layer), {}}, stored_gradient(layer.input));
}

void NormRunner::backward(const MaxPoolLayer& layer) {
  if (fusion_.is_folded(layer.input)) return;
  profiler_.begin_kernel("max pool: backward");
  kernels::max_pool_backward(queue_, stored_gradient(layer.output), winners(layer, Mode::training).taps,
                             stored_gradient(layer.input));
}

void NormRunner::backward(const ConvLayer& layer, Pass pass) {
  const Layer* const reader = fusion_.folded_into(layer.output);
  // The last layer of a folded shortcut's block has done the shortcut's share.
  if (std::get_if<ConvLayer>(reader) != nullptr) return;
  const kernels::BatchNorm norm = batch_norm(layer, pass);
  profiler_.begin_kernel("batch norm: backward");
  if (const auto* pool = std::get_if<MaxPoolLayer>(reader)) {
    kernels::normalize_and_pool_backward(queue_, norm, stored_gradient(pool->output),
                                         winners(*pool, pass.mode));
  } else if (!layer.residual) {
    kernels::normalize_backward(queue_, norm, stored_gradient(layer.output).data);
  } else if (fusion_.is_folded(*layer.residual)) {
    kernels::normalize_projection_backward(queue_, norm, batch_norm(fusion_.conv_of(*layer.residual), pass),
                                           direct_term(layer.output));
  } else {
    kernels::normalize_residual_backward(
        queue_, norm, gradient(layer.output, layer.output.index),
        fusion_.stores_residual_gradient(layer) ? stored_gradient(*layer.residual).data : nullptr);
  }
}

void NormRunner::expand_output(const Activation& activation, Mode mode, const Tensor& expanded) {
  const ConvLayer& layer = fusion_.conv_of(activation);
  kernels::BatchNorm norm = batch_norm(layer, {mode});
  // Only the step's own kernel may write the mask, or this call would hide its mistakes.
  norm.relu_mask = nullptr;
  kernels::normalize(queue_, norm, residual(layer, mode), expanded.data);
}

void NormRunner::expand_gradient(const Activation& activation, int last_layer, const Tensor& expanded) {
  const Layer* const reader = fusion_.folded_into(activation);
  if (const auto* pool = std::get_if<MaxPoolLayer>(reader)) {
    kernels::max_pool_backward(queue_, stored_gradient(pool->output), winners(*pool, Mode::training).taps,
                               expanded);
  } else if (const auto* last_of_block = std::get_if<ConvLayer>(reader)) {
    kernels::expand_gradient(queue_, {term_behind_relu(last_of_block->output), {}}, expanded);
  } else {
    kernels::expand_gradient(queue_, gradient(activation, last_layer), expanded);
  }
}

kernels::BatchNorm NormRunner::batch_norm(const ConvLayer& layer, Pass pass) {
  const Mode mode = pass.mode;
  return {arena_.tensor(mode, layer.output, TensorKind::conv_output),
          parameters_.weights(layer.scale),
          parameters_.weights(layer.shift),
          layer.relu,
          arena_.address<std::uint8_t>(mode, layer.output, TensorKind::mask),
          arena_.address<float>(mode, layer.output, TensorKind::coefficients),
          parameters_.gradient_sink(layer.scale, pass.accumulate),
          parameters_.gradient_sink(layer.shift, pass.accumulate),
          {arena_.address<float>(mode, layer.output, TensorKind::scratch), arrivals_.data()},
          mode == Mode::training ? norm_group_ : nullptr,
          arena_.address<double>(mode, layer.output, TensorKind::group_sums)};
}

kernels::Residual NormRunner::residual(const ConvLayer& layer, Mode mode) const {
  if (!layer.residual) return {};
  const Activation& added = *layer.residual;
  if (!fusion_.is_folded(added)) return {arena_.tensor(mode, added, TensorKind::output).data};
  return {arena_.tensor(mode, added, TensorKind::conv_output).data,
          arena_.address<float>(mode, added, TensorKind::coefficients)};
}

kernels::PoolWinners NormRunner::winners(const MaxPoolLayer& layer, Mode mode) const {
  return {arena_.address<std::uint32_t>(mode, layer.output, TensorKind::mask),
          arena_.address<void>(mode, layer.output, TensorKind::conv_output)};
}

const Tensor& NormRunner::stored_gradient(const Activation& activation) const {
  return arena_.tensor(Mode::training, activation, TensorKind::output_gradient);
}

kernels::GradientTerm NormRunner::averaged_term(const HeadLayer& layer) const {
  return {arena_.tensor(Mode::training, layer.output, TensorKind::features).data,
          static_cast<int>(layer.input.shape.pixels())};
}

kernels::GradientTerm NormRunner::direct_term(const Activation& activation) const {
  if (const auto* head = std::get_if<HeadLayer>(fusion_.folded_into(activation))) return averaged_term(*head);
  return {stored_gradient(activation).data};
}

kernels::GradientTerm NormRunner::term_behind_relu(const Activation& activation) const {
  kernels::GradientTerm term = direct_term(activation);
  term.relu_mask = arena_.address<std::uint8_t>(Mode::training, activation, TensorKind::mask);
  return term;
}

kernels::ActivationGradient NormRunner::gradient(const Activation& activation, int last_layer) const {
  const std::optional<Fusion::Skip>& skip = fusion_.skip_of(activation);
  if (!skip) return {direct_term(activation), {}};
  const bool has_direct_term = last_layer <= skip->first_writer;
  return {has_direct_term ? direct_term(activation) : kernels::GradientTerm{}, term_behind_relu(skip->from)};
}

}  // namespace trainer::cuda
