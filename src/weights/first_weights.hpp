#pragma once

#include <cstdint>
#include <vector>

#include "config/options.hpp"
#include "weights/weights.hpp"

namespace trainer {

/// Returns the weights that a new run starts from: --init-weights, or else random ones. If the file has no
/// head for this number of classes, it draws a new one and says so. Throws InputError.
std::vector<float> first_weights(const ModelOptions& options, std::uint64_t seed, const ModelCard& card,
                                 const Network& network);

/// Returns a text that changes with those weights, apart from the seed, and not with the name of their file.
/// It is empty if that file cannot be read.
std::string identify_first_weights(const ModelOptions& options);

}  // namespace trainer
