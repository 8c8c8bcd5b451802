#pragma once

namespace trainer::cpu {

/// Pointers to the flat buffers, which a layer's Ranges index.
struct FlatBuffers {
  float* weights = nullptr;
  float* gradients = nullptr;
  float* momentum = nullptr;
};

}  // namespace trainer::cpu
