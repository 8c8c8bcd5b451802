#pragma once

#include "config/config.hpp"
#include "runtime/job.hpp"

namespace trainer::screen {

/// Collective. Tests every node and link of the job, prints the verdicts and writes the record. If a rank
/// hangs, the others do all that and then abort the job.
ExitCode screen_nodes(const Config& config, const Job& job);

}  // namespace trainer::screen
