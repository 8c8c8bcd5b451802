#pragma once

#include <cstdint>
#include <vector>

#include "checkpoint/weights.hpp"
#include "config/options.hpp"

namespace trainer {

/// Returns the weights that a new run starts from: --init-weights, or else random ones. If the file's head
/// has another number of classes, it draws a new head and says so. Throws InputError.
std::vector<float> first_weights(const ModelOptions& options, std::uint64_t seed, const ModelCard& card,
                                 const Network& network);

}  // namespace trainer
