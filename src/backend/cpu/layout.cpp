#include "backend/cpu/layout.hpp"

#include <algorithm>
#include <optional>

#include "backend/arena_plan.hpp"

namespace trainer::cpu {
namespace {

constexpr std::size_t page_bytes = 4096;

/// Plays one step, a tick for each operation, and notes when each tensor is first and last used.
class Rehearsal {
 public:
  Rehearsal(const Network& network, std::size_t batch, Mode mode)
      : batch_(batch), trains_(mode == Mode::training), layers_(network.layers.size()) {
    for (const Layer& layer : network.layers) {
      use_output(output_of(layer));
      std::visit([&](const auto& any) { forward(any); }, layer);
      ++tick_;
    }
    for (auto layer = network.layers.rbegin(); trains_ && layer != network.layers.rend(); ++layer, ++tick_) {
      std::visit([&](const auto& any) { backward(any); }, *layer);
    }
  }

  Layout layout() const {
    const ArenaPlan arena = plan_arena(lifetimes_, page_bytes);
    const auto place = [&](Tensor tensor) { return tensor ? arena.offsets[*tensor] : 0; };
    Layout layout{{}, arena.bytes};
    for (const Tensors& layer : layers_) {
      layout.layers.push_back({place(layer.output), place(layer.saved), place(layer.gradient)});
    }
    return layout;
  }

 private:
  using Tensor = std::optional<std::size_t>;  // into lifetimes_, once it has been used
  struct Tensors {
    Tensor output, saved, gradient;
  };

  void use(Tensor& tensor, std::size_t bytes_per_image) {
    if (!tensor) {
      tensor = lifetimes_.size();
      lifetimes_.push_back({batch_ * bytes_per_image, tick_, tick_});
    }
    lifetimes_[*tensor].last = tick_;
  }

  static std::size_t bytes_of(const Activation& x) { return x.shape.size() * sizeof(float); }
  void use_output(const Activation& x) { use(layers_[x.index].output, bytes_of(x)); }
  void use_gradient(const Activation& x) { use(layers_[x.index].gradient, bytes_of(x)); }
  void use_saved(const ConvLayer& layer) { use(layers_[layer.output.index].saved, bytes_of(layer.output)); }
  void use_saved(const MaxPoolLayer& layer) {
    use(layers_[layer.output.index].saved, layer.output.shape.size());
  }
  void use_saved(const HeadLayer& layer) {
    use(layers_[layer.output.index].saved, layer.input.shape.channels * sizeof(float));
  }

  void forward(const InputLayer& /*layer*/) {}
  void forward(const ConvLayer& layer) {
    if (!trains_) layers_[layer.output.index].saved = layers_[layer.output.index].output;
    use_saved(layer);
    use_output(layer.input);
    if (layer.residual) use_output(*layer.residual);
  }
  void forward(const auto& pool_or_head) {
    use_saved(pool_or_head);
    use_output(pool_or_head.input);
  }

  void backward(const InputLayer& /*layer*/) {}
  void backward(const ConvLayer& layer) {
    use_saved(layer);
    use_output(layer.input);
    use_gradient(layer.output);
    if (layer.needs_input_gradient()) use_gradient(layer.input);
    if (layer.residual) {
      use_output(layer.output);  // for ReLU's mask
      layers_[layer.residual->index].gradient = layers_[layer.output.index].gradient;
    }
  }
  void backward(const auto& pool_or_head) {
    use_saved(pool_or_head);
    use_gradient(pool_or_head.output);
    use_gradient(pool_or_head.input);
  }

  std::size_t batch_;
  bool trains_;
  int tick_ = 0;
  std::vector<Tensors> layers_;
  std::vector<Lifetime> lifetimes_;
};

}  // namespace

Layout plan_layout(const Network& network, std::size_t batch, Mode mode) {
  return Rehearsal(network, batch, mode).layout();
}

}  // namespace trainer::cpu
