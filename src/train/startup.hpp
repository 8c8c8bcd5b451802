// Describes a run before its first step, in its record and on the console.
#pragma once

#include <string>

#include "checkpoint/checkpoint.hpp"
#include "engine/run_plan.hpp"

namespace trainer {

/// Describes the device for a run that opens no back end.
DeviceInfo planned_device(const Resources& resources);

/// Collective. Returns the record of a run that has measured nothing yet.
Record describe_run(const Resources& resources, const RunPlan& plan, const DeviceInfo& info);

/// Brings the record of a training up to date with its state.
void note_training(const RunState& state, const TrainingProgress& progress, Record& record);

/// Prints the rank table, the model, the data, and warnings about the layout. Rank 0 calls it.
void print_run_header(const Resources& resources, const RunPlan& plan, const JobLayout& layout);

/// Collective. Prints the plan for --dry-run, with `work` as its last lines. Throws SharedError where opening
/// the plan would.
void print_dry_run(Resources& resources, const RunPlan& plan, const std::string& work);

}  // namespace trainer
