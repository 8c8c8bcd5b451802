#include "backend/cpu/layout.hpp"

#include <algorithm>
#include <optional>

#include "backend/arena_plan.hpp"
#include "backend/cpu/head.hpp"
#include "backend/cpu/wiring.hpp"

namespace trainer::cpu {
namespace {

constexpr std::size_t page_bytes = 4096;

/// Plays one step, a tick for each operation, and notes when each tensor is first and last used.
class Rehearsal {
 public:
  Rehearsal(const Network& network, std::size_t batch, Mode mode, Type type)
      : network_(network),
        wiring_(wire(network)),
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

  Layout layout() const {
    const ArenaPlan arena = plan_arena(lifetimes_, page_bytes);
    const auto place = [&](Slot slot) { return slot ? arena.offsets[*slot] : 0; };
    Layout layout{{}, arena.bytes};
    for (const Slots& layer : layers_) {
      layout.layers.push_back({place(layer.output), place(layer.saved), place(layer.gradient)});
    }
    return layout;
  }

 private:
  using Slot = std::optional<std::size_t>;  // into lifetimes_, once it has been used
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
  void use_raw(const Activation& x) { use(layers_[x.index].saved, elements_of(x) * bytes_of(type_)); }
  void use_gradient(const Activation& x) { use(layers_[x.index].gradient, elements_of(x) * bytes_of(type_)); }
  void use_saved(const ConvLayer& layer) { use_raw(layer.output); }
  void use_saved(const MaxPoolLayer& layer) {
    use(layers_[layer.output.index].saved, elements_of(layer.output));
  }
  void use_saved(const HeadLayer& layer) {
    use(layers_[layer.output.index].saved, Head::floats_per_image(layer) * sizeof(float));
  }

  void read(const Activation& x) {
    wiring_[x.index].output == Wiring::Output::recomputed ? use_raw(x) : use_output(x);
  }
  void work_out(const ConvLayer& layer) {
    use_raw(layer.output);
    if (layer.residual) read(*layer.residual);
  }
  /// For ReLU's mask and batch norm's sums.
  void finish_gradient(const Activation& x) {
    if (!std::holds_alternative<ConvLayer>(network_.layers[x.index])) return;
    read(x);
    use_raw(x);
  }
  void write_input_gradient(const auto& layer) {
    use_gradient(layer.input);
    finish_gradient(layer.input);
  }

  void forward(const InputLayer& layer) { use_output(layer.output); }
  void forward(const ConvLayer& layer) {
    const int index = layer.output.index;
    read(layer.input);
    if (wiring_[index - 1].output == Wiring::Output::stored_by_next) {
      work_out(std::get<ConvLayer>(network_.layers[index - 1]));
    }
    work_out(layer);
    if (wiring_[index].output == Wiring::Output::stored) use_output(layer.output);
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
    if (!wiring_[layer.output.index].last_reader) finish_gradient(layer.output);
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
  std::vector<Wiring> wiring_;
  std::size_t batch_;
  Type type_;
  int tick_ = 0;
  std::vector<Slots> layers_;
  std::vector<Lifetime> lifetimes_;
};

}  // namespace

Layout plan_layout(const Network& network, std::size_t batch, Mode mode, Type type) {
  return Rehearsal(network, batch, mode, type).layout();
}

}  // namespace trainer::cpu
