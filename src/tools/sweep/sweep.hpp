#pragma once

#include "config/config.hpp"
#include "support/error.hpp"
#include "tools/sweep/options.hpp"

namespace trainer::sweep {

/// Returns what `trainer bench` makes of some flags, or throws InputError.
using BenchParser = std::function<Config(const std::vector<std::string>&)>;

/// It starts launchers and changes the environment, so this process must not have started MPI. Throws Error.
ExitCode run_sweep(const SweepRequest& request, const BenchParser& parse_bench);

}  // namespace trainer::sweep
