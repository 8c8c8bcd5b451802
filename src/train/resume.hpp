#pragma once

#include "checkpoint/checkpoint.hpp"

namespace trainer {

/// Holds what decides the batches of a job besides its flags.
struct JobSize {
  int ranks = 1;
  int auto_batch = 0;  ///< The size that --batch-size auto stands for.
  std::size_t images = 0;
};

RunState new_run(const RunSpec& spec, const JobSize& job);

/// Returns the state to go on from: that of the checkpoint at `path`, fitted to today's spec and ranks. On
/// another number of ranks it keeps the step's batches by accumulating, where they divide. --batch-size auto
/// keeps the size that it chose first. Throws InputError if today's run is another one, unless
/// --allow-changes is given and epochs are left, so that a result is never passed off as that of other
/// settings.
RunState resume_run(RunState saved, const std::filesystem::path& path, const RunSpec& spec,
                    const JobSize& job);

/// Keeps the scores so far from competing with those to come.
void set_scores_aside(RunState& state);

}  // namespace trainer
