#pragma once

#include <cstdint>

#include "backend/cpu/workers.hpp"
#include "model/network.hpp"

namespace trainer::cpu {

/// `winners` gets, for each output, which of its window's nine inputs it was.
void max_pool_forward(const Workers& workers, const MaxPoolLayer& layer, long batch, const float* input,
                      float* output, std::uint8_t* winners);

void max_pool_backward(const Workers& workers, const MaxPoolLayer& layer, long batch,
                       const float* output_gradient, const std::uint8_t* winners, float* input_gradient);

}  // namespace trainer::cpu
