// The file of --save-best. Its metadata names the epoch and its scores, which tell whether it is a run's
// best.
#pragma once

#include <filesystem>
#include <vector>

#include "checkpoint/checkpoint.hpp"
#include "checkpoint/checkpoint_names.hpp"

namespace trainer {

/// `state` is that at the end of the best epoch.
void save_best_weights(const std::filesystem::path& path, const ModelCard& card, const RunState& state,
                       std::vector<float> weights);

/// Makes sure that the file holds the best epoch of a run that has some behind it, since it may have been
/// moved or asked for late. It takes the weights from that epoch's checkpoint, and throws InputError if that
/// is gone.
void restore_best_weights(const std::filesystem::path& path, const ModelCard& card, const RunState& state,
                          const CheckpointNames& checkpoints);

}  // namespace trainer
