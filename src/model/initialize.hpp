#pragma once

#include <cstdint>
#include <vector>

#include "model/network.hpp"

namespace trainer {

/// Flat weights drawn as torchvision draws them. They depend on the seed alone, so every rank makes its own.
std::vector<float> initial_weights(const Network& network, std::uint64_t seed);

}  // namespace trainer
