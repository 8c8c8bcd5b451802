#pragma once

#include <cstddef>
#include <vector>

#include "backend/cpu/layers/layer_fusion.hpp"

namespace trainer::cpu {

/// The byte offsets of each layer's tensors in one arena. Tensors that are never live together share memory,
/// so the backward pass's gradients reuse the memory of the forward pass's activations.
struct ActivationLayout {
  struct Offsets {
    std::size_t output = 0;
    /// This is what backward needs besides the output: a convolution's result, a pool's argmax, or the
    /// memory of a GramNorm or of the head.
    std::size_t saved = 0;
    /// This is the output's gradient. A residual shares this tensor with the layer that adds it.
    std::size_t gradient = 0;
  };

  std::vector<Offsets> layers;
  std::size_t bytes = 0;
};

ActivationLayout plan_activation_layout(const Network& network, const ExecutionPlan& execution);

}  // namespace trainer::cpu
