#include "backend/walker.hpp"

#include <type_traits>

namespace trainer {
namespace {

template <typename Kind>
constexpr bool is_input = std::is_same_v<std::decay_t<Kind>, InputLayer>;

}  // namespace

void walk_forward(const Network& network, Backend& backend, const Batch& batch, Pass pass,
                  const AfterLayer& after_layer) {
  const auto forward = [&](const auto& layer) {
    if constexpr (is_input<decltype(layer)>) {
      backend.forward(layer, batch, pass);
    } else {
      backend.forward(layer, pass);
    }
    if (after_layer) after_layer(layer.output.index);
  };
  for (const Layer& layer : network.layers) std::visit(forward, layer);
}

void walk_backward(const Network& network, Backend& backend, Pass pass, const AfterLayer& after_layer) {
  const auto backward = [&](const auto& layer) {
    if constexpr (!is_input<decltype(layer)>) {
      backend.backward(layer, pass);
      if (after_layer) after_layer(layer.output.index);
    }
  };
  for (auto layer = network.layers.rbegin(); layer != network.layers.rend(); ++layer) {
    std::visit(backward, *layer);
  }
}

}  // namespace trainer
