// Runs saved weights over a set of images, for `trainer eval` and `trainer predict`.
#pragma once

#include <map>
#include <string>

#include "config/config.hpp"
#include "runtime/job.hpp"

namespace trainer {

/// Collective. `flags` is the command line of either command.
ExitCode run_inference(const Config& flags, const Job& job);

/// Returns `own`, with help for the flags whose values these commands take from the weights.
std::map<std::string, std::string> inference_help(std::map<std::string, std::string> own);

}  // namespace trainer
