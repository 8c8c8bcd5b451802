#pragma once

#include "train/config.hpp"
#include "train/job.hpp"

namespace trainer {

/// Collective. `trainer doctor`: says what was built, and checks the binding, the network and the back ends.
ExitCode doctor(const Config& config, double allreduce_megabytes, const Job& job);

}  // namespace trainer
