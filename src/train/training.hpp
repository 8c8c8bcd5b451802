#pragma once

#include "comm/job.hpp"
#include "config/config.hpp"

namespace trainer {

/// Collective. Trains from the newest checkpoint, or from the start, to the last epoch or a request to stop.
/// Throws SharedError.
ExitCode train(const Config& flags, const Job& job);

}  // namespace trainer
