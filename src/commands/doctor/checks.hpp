#pragma once

#include "config/config.hpp"
#include "runtime/job.hpp"

namespace trainer {

/// Collective. Says what was built, and checks the binding, the network and the back ends.
ExitCode run_checks(const Config& config, const Job& job);

}  // namespace trainer
