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
  std::size_t images = 0;
  std::uint64_t data_fingerprint = 0;
  std::uint64_t sample_checksum = 0;
  std::optional<std::uint64_t> pack_checksum;
  std::string first_weights;  ///< This is from identify_first_weights().
};

/// Returns the state to go on from: `saved`, fitted to today's options and ranks, or else a new run's. On
/// another number of ranks it keeps the step's batches by accumulating, where they divide. It warns of
/// whatever else will make the run differ from an undisturbed one. --batch-size auto keeps the size that it
/// chose first.
RunState starting_state(std::optional<RunState> saved, const Config& config, const RunConditions& conditions);

/// Returns whether the run began with the weights that a new one would begin with today, as far as is known.
bool has_same_first_weights(const RunState& saved, const ModelOptions& options,
                            const RunConditions& conditions);

/// Throws InputError if today's options, data or first weights would not have given the finished run whose
/// checkpoint is at `path`, so that its result is never passed off as theirs.
void require_same_run(const RunState& finished, const std::filesystem::path& path, const Config& config,
                      const RunConditions& conditions);

}  // namespace trainer
