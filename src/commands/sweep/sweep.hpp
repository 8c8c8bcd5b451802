#pragma once

#include <functional>
#include <string>
#include <vector>

#include "support/error.hpp"

namespace trainer {

/// Runs `trainer sweep` with the arguments that follow that word. It starts launchers and changes the
/// environment, so it must be called before MPI, PMIx or any signal handler is set up. `check_bench_flags`
/// gets the flags after `--`, and throws InputError if `trainer bench` would refuse them. Throws Error.
ExitCode run_sweep(const std::vector<std::string>& arguments,
                   const std::function<void(const std::vector<std::string>&)>& check_bench_flags);

}  // namespace trainer
