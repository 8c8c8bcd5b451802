#pragma once

#include "config/options.hpp"
#include "data/storage/read_ahead.hpp"
#include "launch/cores.hpp"
#include "launch/world.hpp"

namespace trainer {

/// Returns how many threads decode images on this rank: as many as are of use, up to --num-workers.
int decoding_threads(const DataOptions& options, const ThreadBudget& budget, bool feeds_a_gpu);

/// Returns how this rank reads ahead: with --io-threads, or else with enough threads to hide about 10 ms a
/// file.
ReadAhead::Options read_ahead_options(const DataOptions& options, const World& world,
                                      const ThreadBudget& budget, bool feeds_a_gpu);

}  // namespace trainer
