#pragma once

#include "data/read_ahead.hpp"
#include "train/config.hpp"
#include "train/job.hpp"

namespace trainer {

/// How this rank reads ahead: with --io-threads, or else with enough threads to hide some 10 ms a file.
ReadAhead::Options read_ahead_options(const Config& config, const Job& job, bool feeds_a_gpu);

}  // namespace trainer
