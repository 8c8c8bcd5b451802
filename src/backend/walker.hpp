#pragma once

#include <functional>

#include "backend/compute.hpp"

namespace trainer {

/// A walk calls this with a layer's index once it has issued that layer's operation.
using AfterLayer = std::function<void(int)>;

void walk_forward(const Network& network, Compute& compute, const Batch& batch, Pass pass,
                  const AfterLayer& after_layer = {});

/// After layer i, the gradient buffer is final from network.boundaries[i] on. The walk ends with the first
/// trained layer.
void walk_backward(const Network& network, Compute& compute, Pass pass, const AfterLayer& after_layer = {});

}  // namespace trainer
