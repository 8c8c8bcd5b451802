#pragma once

#include <cstdint>

#include "data/dataset.hpp"

namespace trainer {

struct DividedSplit {
  Dataset kept;
  Dataset held_out;
};

/// Holds `fraction` of each class out, to the nearest image, but at least one and never all. The choice
/// follows from the seed and the images' names, so a folder and its pack give the same. Weights name their
/// held-out images by these two numbers, so later versions must choose alike.
DividedSplit hold_out(const Dataset& whole, double fraction, std::uint64_t seed);

}  // namespace trainer
