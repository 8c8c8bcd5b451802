#pragma once

#include "train/config.hpp"
#include "train/job.hpp"

namespace trainer {

// Both are collective, and throw SharedError.
ExitCode train(const Config& config, const Job& job);
ExitCode bench(const Config& config, const Job& job);

}  // namespace trainer
