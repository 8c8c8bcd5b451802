#include "backend/cpu/layers/activation_layout.hpp"

#include <algorithm>
#include <optional>

#include "backend/arena_plan.hpp"
#include "backend/cpu/layers/head.hpp"
#include "backend/cpu/layers/layer_fusion.hpp"

namespace trainer::cpu {
namespace {

constexpr std::size_t arena_alignment = 4096;

/// Walks through one step, with a tick for each operation, and notes when each tensor is first and last used.
/// It must mirror the accesses of NetworkExecutor.
class LivenessAnalysis {
 public:
  LivenessAnalysis(const Network& network, std::size_t batch, Mode mode, ElementType type)
      : network_(network),
        fusion_(plan_fusion(network)),
        batch_(batch),
        type_(type),
        layers_(network.layers.size()) {
    for (const Layer& layer : network.layers) {
      std::visit([&](const auto& any) { forward(any); }, layer);
      ++tick_;
    }
    if (mode == Mode::evaluation) return;
    for (auto layer = network.layers.rbegin(); layer != network.layers.rend(); ++layer, ++tick_) {
      std::visit([&](const auto& any) { backward(any); }, *layer);
    }
  }

  ActivationLayout layout() const {
    const ArenaPlan arena = plan_arena(lifetimes_, arena_alignment);
    const auto offset_of = [&](Slot slot) { return slot ? arena.offsets[*slot] : 0; };
    ActivationLayout layout{{}, arena.bytes};
    for (const Slots& layer : layers_) {
      layout.layers.push_back({offset_of(layer.output), offset_of(layer.saved), offset_of(layer.gradient)});
    }
    return layout;
  }

 private:
  using Slot = std::optional<std::size_t>;  // An index into lifetimes_; empty until the first use.
  struct Slots {
    Slot output, saved, gradient;
  };

  void use(Slot& slot, std::size_t bytes_per_image) {
    if (!slot) {
      slot = lifetimes_.size();
      lifetimes_.push_back({batch_ * bytes_per_image, tick_, tick_});
    }
    lifetimes_[*slot].last = tick_;
  }

  static std::size_t elements_of(const Activation& x) { return x.shape.pixels() * padded(x.shape.channels); }
  void use_output(const Activation& x) {
    use(layers_[x.index].output,
        x.index == 0 ? x.shape.size() * sizeof(float) : elements_of(x) * bytes_of(type_));
  }
  void use_result(const Activation& x) { use(layers_[x.index].saved, elements_of(x) * bytes_of(type_)); }
  void use_gradient(const Activation& x) { use(layers_[x.index].gradient, elements_of(x) * bytes_of(type_)); }
  void use_saved(const ConvLayer& layer) { use_result(layer.output); }
  void use_saved(const MaxPoolLayer& layer) {
    use(layers_[layer.output.index].saved, elements_of(layer.output));
  }
  void use_saved(const HeadLayer& layer) {
    use(layers_[layer.output.index].saved, Head::floats_per_image(layer) * sizeof(float));
  }

  void read(const Activation& x) {
    fusion_[x.index].output == LayerFusion::Output::recomputed ? use_result(x) : use_output(x);
  }
  void compute_output(const ConvLayer& layer) {
    use_result(layer.output);
    if (layer.residual) read(*layer.residual);
  }
  /// Finishing a gradient reads the ReLU's mask and takes batch norm's sums.
  void finish_gradient(const Activation& x) {
    if (!std::holds_alternative<ConvLayer>(network_.layers[x.index])) return;
    read(x);
    use_result(x);
  }
  void write_input_gradient(const auto& layer) {
    use_gradient(layer.input);
    finish_gradient(layer.input);
  }

  void forward(const InputLayer& layer) { use_output(layer.output); }
  void forward(const ConvLayer& layer) {
    const int index = layer.output.index;
    read(layer.input);
    if (fusion_[index - 1].output == LayerFusion::Output::stored_by_next) {
      compute_output(std::get<ConvLayer>(network_.layers[index - 1]));
    }
    compute_output(layer);
    if (fusion_[index].output == LayerFusion::Output::stored) use_output(layer.output);
  }
  void forward(const MaxPoolLayer& layer) {
    read(layer.input);
    use_saved(layer);
    use_output(layer.output);
  }
  void forward(const HeadLayer& layer) {
    read(layer.input);
    use_saved(layer);
  }

  void backward(const InputLayer& /*layer*/) {}
  void backward(const ConvLayer& layer) {
    read(layer.input);
    use_saved(layer);
    use_gradient(layer.output);
    if (!fusion_[layer.output.index].last_reader) finish_gradient(layer.output);
    if (layer.needs_input_gradient()) write_input_gradient(layer);
    if (layer.residual) layers_[layer.residual->index].gradient = layers_[layer.output.index].gradient;
  }
  void backward(const MaxPoolLayer& layer) {
    use_saved(layer);
    use_gradient(layer.output);
    write_input_gradient(layer);
  }
  void backward(const HeadLayer& layer) {
    use_saved(layer);
    write_input_gradient(layer);
  }

  const Network& network_;
  std::vector<LayerFusion> fusion_;
  std::size_t batch_;
  ElementType type_;
  int tick_ = 0;
  std::vector<Slots> layers_;
  std::vector<Lifetime> lifetimes_;
};

}  // namespace

ActivationLayout plan_activation_layout(const Network& network, std::size_t batch, Mode mode,
                                        ElementType type) {
  return LivenessAnalysis(network, batch, mode, type).layout();
}

}  // namespace trainer::cpu
