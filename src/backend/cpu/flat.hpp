#pragma once

namespace trainer::cpu {

/// The flat buffers, which a layer's Ranges index.
struct Flat {
  float* weights = nullptr;
  float* gradients = nullptr;
  float* momentum = nullptr;
};

}  // namespace trainer::cpu
