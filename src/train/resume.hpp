#pragma once

#include <cstdint>
#include <optional>

#include "checkpoint/checkpoint.hpp"
#include "config/config.hpp"

namespace trainer {

/// Holds what decides a run's result besides its options.
struct RunConditions {
  int ranks = 1;
  Precision precision = Precision::fp32;
  int auto_batch = 0;  ///< The size that --batch-size auto stands for.
  std::uint64_t data_fingerprint = 0;
};

/// Returns the state to go on from: `saved`, fitted to today's options and ranks, or else a new run's. On
/// another number of ranks it keeps the step's batches by accumulating, where they divide. It warns of
/// whatever else will make the run differ from an undisturbed one. --batch-size auto keeps the size that it
/// chose first.
RunState starting_state(std::optional<RunState> saved, const Config& config, const RunConditions& conditions);

}  // namespace trainer
