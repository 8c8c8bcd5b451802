#pragma once

namespace trainer::cpu {

/// Pointers to the flat buffers, which a layer's Ranges index.
struct FlatBuffers {
  float* weights = nullptr;
  float* gradients = nullptr;
  float* momentum = nullptr;
  /// This count rises whenever the weights may have changed, which makes a packed filter stale.
  const long* changes = nullptr;
  // These are null unless the plan has them.
  float* second_moment = nullptr;
  float* moving_average = nullptr;
};

}  // namespace trainer::cpu
