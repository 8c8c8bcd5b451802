// Lets each rank train alone, and averages the training state over the ranks every few steps.
#pragma once

#include "comm/sync/gradient_sync.hpp"

namespace trainer::comm {

/// Returns the buffers that the ranks send when they meet.
TrainingState averaged_entries(TrainingState state, const SyncOptions& options);

/// Every rank must call this, with SyncOptions::average_every set.
std::unique_ptr<GradientSync> make_model_averaging(const SyncParts& parts, const SyncOptions& options);

}  // namespace trainer::comm
