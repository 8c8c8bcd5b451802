#include "backend/walker.hpp"

#include <type_traits>

namespace trainer {
namespace {

template <typename Kind>
constexpr bool is_input = std::is_same_v<std::decay_t<Kind>, InputLayer>;

}  // namespace

void walk_forward(const Network& network, Compute& compute, const Batch& batch, Pass pass,
                  const AfterLayer& after_layer) {
  if (batch.features != nullptr) {
    compute.forward(network.head(), batch, pass);
    if (after_layer) after_layer(network.head().output.index);
    return;
  }
  const auto forward = [&](const auto& layer) {
    if constexpr (is_input<decltype(layer)>) {
      compute.forward(layer, batch, pass);
    } else {
      compute.forward(layer, pass);
    }
    if (after_layer) after_layer(layer.output.index);
  };
  for (const Layer& layer : network.layers) std::visit(forward, layer);
}

void walk_backward(const Network& network, Compute& compute, Pass pass, const AfterLayer& after_layer) {
  const auto backward = [&](const auto& layer) {
    if constexpr (!is_input<decltype(layer)>) {
      compute.backward(layer, pass);
      if (after_layer) after_layer(layer.output.index);
    }
  };
  for (auto layer = network.layers.rbegin(); layer != network.layers.rend() - network.first_trained_layer;
       ++layer) {
    std::visit(backward, *layer);
  }
}

}  // namespace trainer
