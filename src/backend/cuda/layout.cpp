#include "backend/cuda/layout.hpp"

#include <algorithm>
#include <limits>

#include "support/error.hpp"

namespace trainer::cuda {
namespace {

/// cudaMalloc's own.
constexpr std::size_t arena_alignment = 256;
/// The input kernel has a row of blocks for each image.
constexpr int max_images = 65535;

}  // namespace

/// Notes each tensor that a layer's operations touch. Forward through layer i is tick i, and backward counts
/// on.
class Layout::Walk {
 public:
  Walk(const Plan& plan, Mode mode, kernels::Queue queue, Slots& slots)
      : mode_(mode),
        trains_(mode == Mode::training),
        grouped_(plan.norm_group != nullptr),
        precision_(plan.precision),
        images_(trains_ ? plan.training_batch : plan.evaluation_batch),
        last_tick_(2 * static_cast<int>(plan.network.layers.size()) - 1),
        queue_(queue),
        slots_(slots) {}

  void operator()(const InputLayer& layer) {
    begin(layer.output);
    // With fewer channels than these, cuDNN pads the stem's input for itself on every call.
    Shape padded = layer.output.shape;
    padded.channels = precision_ == Precision::bf16 ? 8 : 4;
    add(Use::output, batch_of(padded), forward_, forward_);
  }

  void operator()(const ConvLayer& layer) {
    if (layer.output.shape.channels % pack_width != 0) {
      throw InputError("the CUDA back end needs a multiple of 8 channels in " + layer.name +
                       "; give --no-cuda");
    }
    begin(layer.output);
    const Tensor output = batch_of(layer.output.shape);
    const int channels = output.shape.channels;
    add(Use::output, output, forward_, forward_);
    add_convolution(read(layer.input, backward_), layer.kernel, output);
    add(Use::coefficients, floats(kernels::BatchNorm::coefficients_per_channel * channels), forward_,
        backward_);
    if (layer.residual) read(*layer.residual, forward_);
    if (!trains_) return;

    add(Use::scratch, floats(kernels::partial_sum_count(queue_, output)), forward_, backward_);
    if (grouped_) add(Use::group_sums, bytes(2 * sizeof(double) * channels), forward_, backward_);
    if (layer.relu) add(Use::choices, bytes(output.size() / pack_width), forward_, backward_);
    touch_gradient(layer.output);
    if (layer.needs_input_gradient()) touch_gradient(layer.input);
    if (layer.residual) touch_gradient(*layer.residual);
  }

  void operator()(const MaxPoolLayer& layer) {
    begin(layer.output);
    const Tensor output = batch_of(layer.output.shape);
    add(Use::output, output, forward_, forward_);
    read(layer.input, forward_);
    if (!trains_) return;
    add(Use::choices, bytes(output.size()), forward_, backward_);
    touch_gradient(layer.output);
    touch_gradient(layer.input);
  }

  void operator()(const HeadLayer& layer) {
    begin(layer.output);
    const Tensor features = batch_of({1, 1, layer.input.shape.channels});
    const int padded_classes = (layer.classes() + pack_width - 1) / pack_width * pack_width;
    read(layer.input, forward_);
    add(Use::features, features, forward_, backward_);
    add_convolution(features, 1, batch_of({1, 1, padded_classes}));
    add(Use::output, {nullptr, Precision::fp32, images_, layer.output.shape}, forward_, forward_);
    add(Use::scratch, bytes(images_ * sizeof(kernels::ImageScore)), forward_, forward_);
    if (trains_) touch_gradient(layer.input);
  }

 private:
  void begin(const Activation& output) {
    forward_ = output.index;
    backward_ = trains_ ? last_tick_ - output.index : output.index;
  }

  Tensor batch_of(const Shape& shape) const { return {nullptr, precision_, images_, shape}; }
  static Tensor floats(std::size_t count) {
    return {nullptr, Precision::fp32, 1, {1, 1, static_cast<int>(count)}};
  }
  static Tensor bytes(std::size_t count) { return floats((count + sizeof(float) - 1) / sizeof(float)); }

  void add_convolution(const Tensor& input, int kernel, const Tensor& output) {
    const Tensor filter{nullptr, precision_, output.shape.channels, {kernel, kernel, input.shape.channels}};
    add(Use::filter, filter, forward_, backward_);
    add(Use::sums, output, forward_, backward_);
    if (trains_) add(Use::filter_gradient, filter, backward_, backward_);
  }

  void add(Use use, const Tensor& tensor, int first, int last) {
    if (tensor.size() > std::numeric_limits<int>::max() || images_ > max_images) {
      throw InputError("a batch of " + std::to_string(images_) +
                       " makes a tensor too large for cuDNN to index; lower " +
                       (trains_ ? "--batch-size and raise --batches-per-allreduce" : "--val-batch-size"));
    }
    slots_[{mode_, forward_, use}] = {tensor, {tensor.bytes(), first, last}};
  }

  const Tensor& read(const Activation& activation, int tick) {
    Slot& slot = slots_.at({mode_, activation.index, Use::output});
    slot.lifetime.last = std::max(slot.lifetime.last, tick);
    return slot.tensor;
  }

  void touch_gradient(const Activation& activation) {
    const Tensor tensor = batch_of(activation.shape);
    const Slot first_touch{tensor, {tensor.bytes(), backward_, backward_}};
    Lifetime& lifetime = slots_.try_emplace({mode_, activation.index, Use::output_gradient}, first_touch)
                             .first->second.lifetime;
    lifetime.first = std::min(lifetime.first, backward_);
    lifetime.last = std::max(lifetime.last, backward_);
  }

  Mode mode_;
  bool trains_;
  bool grouped_;
  Precision precision_;
  int images_;
  int last_tick_;
  kernels::Queue queue_;
  Slots& slots_;
  int forward_ = 0;   ///< The current layer's tick, which is also its index
  int backward_ = 0;  ///< In evaluation the same
};

Layout::Layout(const Plan& plan, kernels::Queue queue) {
  for (const Mode mode : {Mode::training, Mode::evaluation}) {
    if ((mode == Mode::training ? plan.training_batch : plan.evaluation_batch) == 0) continue;
    Walk walk(plan, mode, queue, slots_);
    for (const Layer& layer : plan.network.layers) std::visit(walk, layer);
    place(mode);
    list_convolutions(plan.network, mode);
  }
}

void Layout::place(Mode mode) {
  std::vector<Slot*> placed;
  std::vector<Lifetime> lifetimes;
  for (auto& [key, slot] : slots_) {
    if (std::get<Mode>(key) != mode) continue;
    placed.push_back(&slot);
    lifetimes.push_back(slot.lifetime);
  }
  const ArenaPlan arena = plan_arena(lifetimes, arena_alignment);
  for (std::size_t i = 0; i < placed.size(); ++i) placed[i]->offset = arena.offsets[i];
  bytes_ = std::max(bytes_, arena.bytes);
}

void Layout::list_convolutions(const Network& network, Mode mode) {
  const auto list = [&](const auto& layer) {
    convolutions_.push_back(convolution(mode, layer, Direction::forward));
    if (mode == Mode::evaluation) return;
    convolutions_.push_back(convolution(mode, layer, Direction::filter_gradient));
    if (layer.input.index != 0) convolutions_.push_back(convolution(mode, layer, Direction::input_gradient));
  };
  for (const Layer& layer : network.layers) {
    if (const auto* conv = std::get_if<ConvLayer>(&layer)) list(*conv);
  }
  list(network.head());
}

void Layout::allocate(bool isolate_tensors) {
  std::byte* const arena = isolate_tensors ? nullptr : memory_.emplace_back(bytes_).data();
  for (auto& [key, slot] : slots_) {
    slot.tensor.data =
        isolate_tensors ? memory_.emplace_back(slot.lifetime.bytes).data() : arena + slot.offset;
  }
}

const Tensor& Layout::tensor(Mode mode, const Activation& layer, Use use) const {
  return slots_.at({mode, layer.index, use}).tensor;
}

Convolution Layout::convolution(Mode mode, const ConvLayer& layer, Direction direction) const {
  const bool to_input = direction == Direction::input_gradient;
  const bool to_filter = direction == Direction::filter_gradient;
  return {tensor(mode, layer.input, to_input ? Use::output_gradient : Use::output),
          tensor(mode, layer.output, to_filter ? Use::filter_gradient : Use::filter),
          tensor(mode, layer.output, Use::sums),
          layer.stride,
          direction,
          to_input && layer.shares_input};
}

Convolution Layout::convolution(Mode mode, const HeadLayer& layer, Direction direction) const {
  const bool to_filter = direction == Direction::filter_gradient;
  return {tensor(mode, layer.output, Use::features),
          tensor(mode, layer.output, to_filter ? Use::filter_gradient : Use::filter),
          tensor(mode, layer.output, Use::sums), 1, direction};
}

}  // namespace trainer::cuda
