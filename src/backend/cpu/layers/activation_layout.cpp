#include "backend/cpu/layers/activation_layout.hpp"

#include <optional>

#include "backend/arena_plan.hpp"
#include "backend/cpu/layers/gram_norm.hpp"
#include "backend/cpu/layers/head.hpp"

namespace trainer::cpu {
namespace {

constexpr std::size_t arena_alignment = 4096;

/// Sources and Sinks go through several tensors in step. If those all began on a page, they would compete for
/// the same sets of the first-level cache, and loads would wait for stores that only seem to overlap them.
std::size_t skew_of(std::size_t tensor) {
  constexpr std::size_t line_bytes = cache_line_floats * sizeof(float);
  constexpr std::size_t lines_apart = 13;
  return tensor * lines_apart * line_bytes % arena_alignment;
}

/// Walks through one step, with a tick for each operation, and notes when each tensor is first and last used.
/// It must mirror the accesses of NetworkExecutor.
class LivenessAnalysis {
 public:
  LivenessAnalysis(const Network& network, const ExecutionPlan& execution)
      : network_(network),
        execution_(execution),
        fusion_(plan_fusion(network, execution)),
        layers_(network.layers.size()) {
    for (const Layer& layer : network.layers) {
      std::visit([&](const auto& any) { forward(any); }, layer);
      ++tick_;
    }
    if (execution.mode == Mode::evaluation) return;
    for (auto layer = network.layers.rbegin(); layer != network.layers.rend() - network.first_trained_layer;
         ++layer, ++tick_) {
      std::visit([&](const auto& any) { backward(any); }, *layer);
    }
  }

  ActivationLayout layout() const {
    const ArenaPlan arena = plan_arena(lifetimes_, arena_alignment);
    const auto offset_of = [&](Slot slot) { return slot ? arena.offsets[*slot] + skew_of(*slot) : 0; };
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

  void use_bytes(Slot& slot, std::size_t bytes) {
    if (!slot) {
      slot = lifetimes_.size();
      lifetimes_.push_back({bytes + skew_of(*slot), tick_, tick_});
    }
    lifetimes_[*slot].last = tick_;
  }
  void use(Slot& slot, std::size_t bytes_per_image) { use_bytes(slot, execution_.batch * bytes_per_image); }
  bool has_result(const Activation& x) const { return fusion_[x.index].stores_result; }

  static std::size_t elements_of(const Activation& x) { return x.shape.pixels() * padded(x.shape.channels); }
  void use_output(const Activation& x) {
    use(layers_[x.index].output,
        x.index == 0 ? x.shape.size() * sizeof(float) : elements_of(x) * bytes_of(execution_.type));
  }
  void use_result(const Activation& x) {
    use(layers_[x.index].saved, elements_of(x) * bytes_of(execution_.type));
  }
  void use_gradient(const Activation& x) {
    use(layers_[x.index].gradient, elements_of(x) * bytes_of(execution_.type));
  }
  void use_saved(const ConvLayer& layer) {
    if (has_result(layer.output)) return use_result(layer.output);
    if (execution_.mode_of(layer) == Mode::evaluation) return;
    use_bytes(layers_[layer.output.index].saved,
              GramNorm::floats(execution_.shape_of(layer).filter()) * sizeof(float));
  }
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
    use_saved(layer);
    if (!has_result(layer.output)) read(layer.input);
    if (layer.residual) read(*layer.residual);
  }
  /// Finishing a gradient reads the ReLU's mask and takes batch norm's sums.
  void finish_gradient(const Activation& x) {
    if (!std::holds_alternative<ConvLayer>(network_.layers[x.index])) return;
    if (has_result(x)) use_result(x);
    if (std::get<ConvLayer>(network_.layers[x.index]).relu) read(x);
  }
  void write_input_gradient(const auto& layer) {
    if (!layer.input.is_trained) return;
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
  void forward(const AveragePoolLayer& layer) {
    read(layer.input);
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
    write_input_gradient(layer);
    if (layer.residual) layers_[layer.residual->index].gradient = layers_[layer.output.index].gradient;
  }
  void backward(const MaxPoolLayer& layer) {
    use_saved(layer);
    use_gradient(layer.output);
    write_input_gradient(layer);
  }
  void backward(const AveragePoolLayer& layer) {
    use_gradient(layer.output);
    write_input_gradient(layer);
  }
  void backward(const HeadLayer& layer) {
    use_saved(layer);
    write_input_gradient(layer);
  }

  const Network& network_;
  ExecutionPlan execution_;
  std::vector<LayerFusion> fusion_;
  int tick_ = 0;
  std::vector<Slots> layers_;
  std::vector<Lifetime> lifetimes_;
};

}  // namespace

ActivationLayout plan_activation_layout(const Network& network, const ExecutionPlan& execution) {
  return LivenessAnalysis(network, execution).layout();
}

}  // namespace trainer::cpu
