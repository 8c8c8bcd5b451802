// Asks SLURM about its nodes and its queue, and submits a sweep's jobs.
#pragma once

#include "tools/sweep/context.hpp"

namespace trainer::sweep {

/// Asks sinfo for the smallest nodes of the partition that the jobs will go to. Throws InputError.
NodeSockets smallest_node(const SweepRequest& request, const Site& site);

/// Prints the jobs that submit_jobs() would submit, their points and their node-hours.
void show_jobs(const SweepContext& sweep);

/// Submits a job for each number of nodes that has missing runs and no job in the queue, and a job that
/// writes the report after them. Returns false, having submitted nothing, if no run is missing. If sbatch
/// refuses a job or a signal comes, it cancels the jobs that it has submitted and throws Error.
bool submit_jobs(const SweepContext& sweep);

}  // namespace trainer::sweep
