#pragma once

#include <cstddef>
#include <optional>

#include "checkpoint/checkpoint.hpp"
#include "engine/run_plan.hpp"

namespace trainer {

/// Collective. Returns the seconds of a step of `plan`, which is for the full image size, if the run is long
/// and its images are still smaller. No rule gives that time: with four times the pixels, a step may take
/// from hardly longer, on a GPU, to four times as long. The steps run on a replica of their own.
std::optional<double> time_full_size_step(Resources& resources, const RunPlan& plan, const RunState& state);

/// Says how far a run with `images` in its training set has come. The time left is for all of --epochs, and
/// there is none before the first step. An epoch's time grows with its pixels, from the latest speed to that
/// of `full_size_step`, or else in proportion.
TrainingProgress estimate_progress(const RunState& state, const Config& config, std::size_t images,
                                   std::optional<double> full_size_step = std::nullopt);

}  // namespace trainer
