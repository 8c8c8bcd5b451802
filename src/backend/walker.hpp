#pragma once

#include <functional>

#include "backend/backend.hpp"

namespace trainer {

/// Called with a layer's index when its operation has been issued.
using AfterLayer = std::function<void(int)>;

void walk_forward(const Network& network, Backend& backend, const Batch& batch, Pass pass,
                  const AfterLayer& after_layer = {});

/// After layer i, the gradient buffer is final from network.boundaries[i] on. Layer 0 has no backward.
void walk_backward(const Network& network, Backend& backend, Pass pass, const AfterLayer& after_layer = {});

}  // namespace trainer
