#pragma once

#include <span>
#include <vector>

#include "data/loader.hpp"
#include "record/record.hpp"
#include "tools/inference/predictions.hpp"

namespace trainer {

/// Returns up to `most` of the wrong predictions, from the highest loss down. Each has a small picture of
/// what a loader with `options` gives the network.
std::vector<Mistake> worst_mistakes(std::span<const Prediction> predictions, std::size_t most,
                                    const Dataset& images, LoaderOptions options);

}  // namespace trainer
