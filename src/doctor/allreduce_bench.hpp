#pragma once

#include "train/config.hpp"
#include "train/job.hpp"

namespace trainer {

/// `trainer allreduce`. Collective, and throws SharedError, also if a sum is wrong.
ExitCode bench_allreduce(const Config& config, const Job& job);

}  // namespace trainer
