#pragma once

#include "checkpoint/checkpoint.hpp"

namespace trainer {

/// Holds what decides the batches of a job besides its flags.
struct JobSize {
  int ranks = 1;
  int auto_batch = 0;  ///< The size that --batch-size auto stands for.
  std::size_t images = 0;
};

/// Returns the state to go on from: `saved`, fitted to today's spec and ranks, or else a new run's. On
/// another number of ranks it keeps the step's batches by accumulating, where they divide. It warns of
/// whatever else will make the run differ from an undisturbed one. --batch-size auto keeps the size that it
/// chose first.
RunState starting_state(std::optional<RunState> saved, const RunSpec& spec, const JobSize& job);

/// Returns whether the run began with the weights that a new one would begin with today, as far as is known.
bool has_same_first_weights(const RunState& saved, const RunSpec& spec);

/// Throws InputError if today's spec would not have given the finished run whose checkpoint is at `path`, so
/// that its result is never passed off as today's.
void require_same_run(const RunState& finished, const std::filesystem::path& path, const RunSpec& spec);

}  // namespace trainer
