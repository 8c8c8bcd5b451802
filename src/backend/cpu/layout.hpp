#pragma once

#include <cstddef>
#include <vector>

#include "backend/backend.hpp"
#include "backend/cpu/matrix.hpp"

namespace trainer::cpu {

/// Where each layer's tensors lie in one arena, in bytes. Tensors that are never live together share
/// memory, so backward's gradients fit where forward's activations were.
struct Layout {
  struct Places {
    std::size_t output = 0;
    /// What backward needs besides: a convolution's raw result, a pool's winners, the head's memory.
    std::size_t saved = 0;
    /// The output's. A residual's is the same tensor as that of the layer that adds it.
    std::size_t gradient = 0;
  };

  std::vector<Places> layers;
  std::size_t bytes = 0;
};

Layout plan_layout(const Network& network, std::size_t batch, Mode mode, Type type);

}  // namespace trainer::cpu
