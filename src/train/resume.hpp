#pragma once

#include <cstdint>
#include <optional>

#include "train/checkpoint.hpp"

namespace trainer {

/// The state to go on from: `saved`, fitted to today's flags and ranks, or else a new run's. On another
/// number of ranks it keeps the step's batches by accumulating, where they divide. Whatever else will make
/// the run differ from an undisturbed one, it warns of. --batch-size auto keeps the size that it chose first.
RunState starting_state(std::optional<RunState> saved, const Config& config, int ranks, int auto_batch,
                        std::uint64_t data_fingerprint);

}  // namespace trainer
