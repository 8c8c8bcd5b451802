#include "backend/cuda/tensor_arena.hpp"

#include <algorithm>
#include <limits>

#include "support/error.hpp"

namespace trainer::cuda {
namespace {

/// This is the alignment that cudaMalloc gives.
constexpr std::size_t arena_alignment = 256;
/// The input kernel has a row of blocks for each image, and CUDA allows a grid this many rows.
constexpr int max_images = 65535;

}  // namespace

/// Records each tensor that a layer's operations touch, with its lifetime. Forward through layer i is tick i,
/// and backward's ticks follow the last of those.
class TensorArena::LifetimeRecorder {
 public:
  LifetimeRecorder(const Plan& plan, Mode mode, kernels::Queue queue, const Fusion& fusion, Entries& entries)
      : mode_(mode),
        has_norm_group_(plan.norm_group != nullptr),
        precision_(plan.precision),
        images_(plan.batch_in(mode)),
        last_tick_(2 * static_cast<int>(plan.network.layers.size()) - 1),
        queue_(queue),
        fusion_(fusion),
        entries_(entries) {}

  void operator()(const InputLayer& layer) {
    begin_layer(layer.output);
    // With fewer channels than these, cuDNN pads the stem's input for itself on every call.
    Shape padded = layer.output.shape;
    padded.channels = precision_ == Precision::bf16 ? 8 : 4;
    add(TensorKind::output, batch_of(padded), forward_tick_, forward_tick_);
  }

  void operator()(const ConvLayer& layer) {
    if (layer.output.shape.channels % vector_width != 0) {
      throw InputError("the CUDA back end needs a multiple of 8 channels in " + layer.name +
                       "; give --no-cuda");
    }
    begin_layer(layer.output);
    const Tensor output = batch_of(layer.output.shape);
    const int channels = output.shape.channels;
    if (!fusion_.is_folded(layer.output)) add(TensorKind::output, output, forward_tick_, forward_tick_);
    // The filter gradient may go on beside the next tick's work.
    const int last_read = backward_tick_ + (trains_ ? 1 : 0);
    add_convolution(keep_until(layer.input, TensorKind::output, last_read), layer.kernel, layer.groups,
                    output);
    keep_until(layer.output, TensorKind::conv_output, last_read);
    add(TensorKind::coefficients, floats(kernels::BatchNorm::coefficients_per_channel * channels),
        forward_tick_, backward_tick_);
    if (layer.residual) read_in_forward(*layer.residual);
    if (!trains_) return;

    const int norms = layer.residual && fusion_.is_folded(*layer.residual) ? 2 : 1;
    add(TensorKind::scratch, floats(kernels::partial_sum_count(queue_, output, norms)), forward_tick_,
        backward_tick_);
    if (has_norm_group_)
      add(TensorKind::group_sums, bytes(2 * sizeof(double) * channels), forward_tick_, backward_tick_);
    if (layer.residual) {
      add(TensorKind::mask, bytes(kernels::relu_mask_bytes(output)), forward_tick_,
          last_use_of_gradient(layer));
    }
    touch_gradient(layer.output, backward_tick_);
    touch_gradient(layer.output, last_use_of_gradient(layer));
    if (layer.needs_input_gradient()) touch_gradient(layer.input, backward_tick_);
    if (layer.residual && fusion_.stores_residual_gradient(layer))
      touch_gradient(*layer.residual, backward_tick_);
  }

  void operator()(const MaxPoolLayer& layer) {
    begin_layer(layer.output);
    const Tensor output = batch_of(layer.output.shape);
    add(TensorKind::output, output, forward_tick_, forward_tick_);
    read_in_forward(layer.input);
    if (!trains_) return;
    const bool normalizes = fusion_.is_folded(layer.input);
    const int last_use = normalizes ? backward_tick_of(layer.input) : backward_tick_;
    add(TensorKind::mask, bytes(output.size() / 2), forward_tick_, last_use);
    if (normalizes) add(TensorKind::conv_output, output, forward_tick_, last_use);
    touch_gradient(layer.output, backward_tick_);
    touch_gradient(layer.output, last_use);
    touch_gradient(layer.input, backward_tick_);
  }

  void operator()(const AveragePoolLayer& layer) {
    begin_layer(layer.output);
    add(TensorKind::output, batch_of(layer.output.shape), forward_tick_, forward_tick_);
    read_in_forward(layer.input);
    if (!trains_) return;
    touch_gradient(layer.output, backward_tick_);
    touch_gradient(layer.input, backward_tick_);
  }

  void operator()(const HeadLayer& layer) {
    begin_layer(layer.output);
    const Tensor features = batch_of({1, 1, layer.input.shape.channels});
    const int padded_classes = (layer.classes() + vector_width - 1) / vector_width * vector_width;
    const bool has_input_gradient = is_trained(layer.input);
    read_in_forward(layer.input);
    add(TensorKind::features, features, forward_tick_,
        has_input_gradient && fusion_.is_folded(layer.input)
            ? last_use_of_gradient(fusion_.conv_of(layer.input))
            : backward_tick_);
    add_convolution(features, 1, 1, batch_of({1, 1, padded_classes}));
    add(TensorKind::output, {nullptr, Precision::fp32, images_, layer.output.shape}, forward_tick_,
        forward_tick_);
    add(TensorKind::scratch, bytes(images_ * sizeof(kernels::ImageScore)), forward_tick_, forward_tick_);
    if (has_input_gradient) touch_gradient(layer.input, backward_tick_);
  }

 private:
  bool is_trained(const Activation& output) const { return mode_ == Mode::training && output.is_trained; }

  void begin_layer(const Activation& output) {
    trains_ = is_trained(output);
    forward_tick_ = output.index;
    backward_tick_ = backward_tick_of(output);
  }

  int backward_tick_of(const Activation& output) const {
    return is_trained(output) ? last_tick_ - output.index : output.index;
  }

  /// Returns the last tick at which the gradient of the layer's output, and its mask, are read.
  int last_use_of_gradient(const ConvLayer& layer) const {
    return backward_tick_of(layer.residual && fusion_.skip_of(*layer.residual) ? *layer.residual
                                                                               : layer.output);
  }

  Tensor batch_of(const Shape& shape) const { return {nullptr, precision_, images_, shape}; }
  static Tensor floats(std::size_t count) {
    return {nullptr, Precision::fp32, 1, {1, 1, static_cast<int>(count)}};
  }
  static Tensor bytes(std::size_t count) { return floats((count + sizeof(float) - 1) / sizeof(float)); }

  void add_convolution(const Tensor& input, int kernel, int groups, const Tensor& output) {
    const Tensor filter{
        nullptr, precision_, output.shape.channels, {kernel, kernel, input.shape.channels / groups}};
    add(TensorKind::filter, filter, 0, last_tick_);
    add(TensorKind::conv_output, output, forward_tick_, backward_tick_);
    if (trains_) add(TensorKind::filter_gradient, filter, 0, last_tick_);
  }

  void add(TensorKind kind, const Tensor& tensor, int first, int last) {
    if (tensor.size() > std::numeric_limits<int>::max() || images_ > max_images) {
      throw InputError(
          "a batch of " + std::to_string(images_) + " makes a tensor too large for cuDNN to index; lower " +
          (mode_ == Mode::training ? "--batch-size and raise --batches-per-allreduce" : "--val-batch-size"));
    }
    entries_[key_of(mode_, forward_tick_, kind)] = {tensor, {tensor.bytes(), first, last}};
  }

  const Tensor& keep_until(const Activation& activation, TensorKind kind, int tick) {
    Entry& entry = entries_.at(key_of(mode_, activation.index, kind));
    entry.lifetime.last = std::max(entry.lifetime.last, tick);
    return entry.tensor;
  }

  /// Reading a folded activation reads all that it is computed from.
  void read_in_forward(Activation activation) {
    while (fusion_.is_folded(activation)) {
      keep_until(activation, TensorKind::conv_output, forward_tick_);
      keep_until(activation, TensorKind::coefficients, forward_tick_);
      const std::optional<Activation>& residual = fusion_.conv_of(activation).residual;
      if (!residual) return;
      activation = *residual;
    }
    keep_until(activation, TensorKind::output, forward_tick_);
  }

  void touch_gradient(const Activation& activation, int tick) {
    if (fusion_.is_folded(activation)) return;
    const Tensor tensor = batch_of(activation.shape);
    const Entry first_touch{tensor, {tensor.bytes(), tick, tick}};
    Lifetime& lifetime =
        entries_.try_emplace(key_of(mode_, activation.index, TensorKind::output_gradient), first_touch)
            .first->second.lifetime;
    lifetime.first = std::min(lifetime.first, tick);
    lifetime.last = std::max(lifetime.last, tick);
  }

  Mode mode_;
  bool has_norm_group_;
  Precision precision_;
  int images_;
  int last_tick_;
  kernels::Queue queue_;
  const Fusion& fusion_;
  Entries& entries_;
  bool trains_ = false;    ///< Whether the current layer has a backward pass
  int forward_tick_ = 0;   ///< The current layer's forward tick, which is also its index
  int backward_tick_ = 0;  ///< Its backward tick; without one, its forward tick
};

TensorArena::TensorArena(const Plan& plan, kernels::Queue queue) : fusion_(plan) {
  for (const Mode mode : {Mode::training, Mode::evaluation}) {
    if (plan.batch_in(mode) == 0) continue;
    LifetimeRecorder recorder(plan, mode, queue, fusion_, entries_);
    for (const Layer& layer : plan.network_in(mode).layers) std::visit(recorder, layer);
    bytes_ = std::max(bytes_, assign_offsets(mode, 0));
    list_convolutions(plan.network_in(mode), mode);
  }
  bytes_ = assign_offsets(std::nullopt, bytes_);
}

TensorArena::Key TensorArena::key_of(Mode mode, int layer, TensorKind kind) {
  const bool outlasts_pass = kind == TensorKind::filter || kind == TensorKind::filter_gradient;
  return {outlasts_pass ? std::nullopt : std::optional(mode), layer, kind};
}

std::size_t TensorArena::assign_offsets(std::optional<Mode> mode, std::size_t first_offset) {
  std::vector<Entry*> placed;
  std::vector<Lifetime> lifetimes;
  for (auto& [key, entry] : entries_) {
    if (std::get<0>(key) != mode) continue;
    placed.push_back(&entry);
    lifetimes.push_back(entry.lifetime);
  }
  const ArenaPlan arena = plan_arena(lifetimes, arena_alignment);
  for (std::size_t i = 0; i < placed.size(); ++i) placed[i]->offset = first_offset + arena.offsets[i];
  return first_offset + arena.bytes;
}

void TensorArena::list_convolutions(const Network& network, Mode mode) {
  const auto list = [&](const auto& layer) {
    convolutions_.push_back(convolution(mode, layer, Direction::forward));
    if (mode == Mode::evaluation || !layer.output.is_trained) return;
    convolutions_.push_back(convolution(mode, layer, Direction::filter_gradient));
    if (layer.input.is_trained) convolutions_.push_back(convolution(mode, layer, Direction::input_gradient));
  };
  for (const Layer& layer : network.layers) {
    if (const auto* conv = std::get_if<ConvLayer>(&layer)) list(*conv);
  }
  list(network.head());
}

void TensorArena::allocate(bool isolate_tensors) {
  std::byte* const arena = isolate_tensors ? nullptr : memory_.emplace_back(bytes_).data();
  for (auto& [key, entry] : entries_) {
    entry.tensor.data =
        isolate_tensors ? memory_.emplace_back(entry.lifetime.bytes).data() : arena + entry.offset;
  }
}

const Tensor& TensorArena::tensor(Mode mode, const Activation& layer, TensorKind kind) const {
  return entries_.at(key_of(mode, layer.index, kind)).tensor;
}

Convolution TensorArena::convolution(Mode mode, const ConvLayer& layer, Direction direction) const {
  const bool to_input = direction == Direction::input_gradient;
  const bool to_filter = direction == Direction::filter_gradient;
  return {tensor(mode, layer.input, to_input ? TensorKind::output_gradient : TensorKind::output),
          tensor(mode, layer.output, to_filter ? TensorKind::filter_gradient : TensorKind::filter),
          tensor(mode, layer.output, TensorKind::conv_output),
          layer.stride,
          direction,
          to_input && fusion_.adds_to_input_gradient(layer)};
}

Convolution TensorArena::convolution(Mode mode, const HeadLayer& layer, Direction direction) const {
  const bool to_filter = direction == Direction::filter_gradient;
  return {tensor(mode, layer.output, TensorKind::features),
          tensor(mode, layer.output, to_filter ? TensorKind::filter_gradient : TensorKind::filter),
          tensor(mode, layer.output, TensorKind::conv_output), 1, direction};
}

}  // namespace trainer::cuda
