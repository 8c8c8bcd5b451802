// Runs the missing runs of one number of nodes, and prints a line for each. A run that fails does not stop
// the others.
#pragma once

#include "tools/sweep/context.hpp"

namespace trainer::sweep {

/// Starts each run with srun. The job's script has already loaded the modules and prepared srun's
/// environment.
void run_points_in_job(const SweepContext& sweep, int nodes);

/// Starts each run of one node with mpirun. Returns false if Ctrl-C stopped it.
bool run_points_locally(const SweepContext& sweep);

}  // namespace trainer::sweep
