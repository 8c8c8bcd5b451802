#pragma once

#include <vector>

#include "train/config.hpp"
#include "train/weights.hpp"

namespace trainer {

/// What a new run starts from: --init-weights, with a new head if the number of classes differs, or else
/// random weights. It says what it did with the head. Throws InputError.
std::vector<float> first_weights(const Config& config, const ModelCard& card, const Network& network);

}  // namespace trainer
