// Works out what a RunPlan will take of each kind of memory, before any is allocated.
#pragma once

#include <cstddef>
#include <string>

#include "engine/run_plan.hpp"

namespace trainer {

/// Collective. Returns the split that the options ask for. With --batch-size auto, its batch is the largest
/// that every rank has the memory and the images for.
BatchSplit choose_split(Resources& resources, const ModelCard& card);

/// Throws InputError unless the plan fits the host and the GPU. Returns the bytes that this rank may spend on
/// decoding several large images at once, and on caching files.
std::size_t require_plan_fits(const Resources& resources, const RunPlan& plan);
/// Throws InputError unless the plan fits the GPU, if there is one.
void require_plan_fits_gpu(const Resources& resources, const RunPlan& plan);

/// Returns a line for each limit.
std::string describe_memory(const Resources& resources, const RunPlan& plan);

}  // namespace trainer
