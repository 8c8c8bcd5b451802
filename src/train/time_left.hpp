#pragma once

#include <cstddef>

#include "checkpoint/checkpoint.hpp"
#include "config/config.hpp"

namespace trainer {

/// Says how far a run with `images` in its training set has come. The time left is for all of --epochs at the
/// latest speed, and takes an epoch's time to grow with its pixels. There is none before the first step.
TrainingProgress estimate_progress(const RunState& state, const Config& config, std::size_t images);

}  // namespace trainer
