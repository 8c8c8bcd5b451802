#pragma once

#include "train/config.hpp"
#include "train/job.hpp"

namespace trainer {

// All are collective, and throw SharedError.
ExitCode train(const Config& config, const Job& job);
ExitCode bench(const Config& config, const Job& job);
/// Zero or empty settings of the model and its input stand for those of the weights.
ExitCode eval(const Config& flags, const Job& job);

}  // namespace trainer
