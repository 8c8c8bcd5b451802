// The Horovod script saves {"model": state_dict, "optimizer": state_dict} with torch.save() after each epoch,
// and only the file's name says after which.
#pragma once

#include <filesystem>

#include "checkpoint/checkpoint.hpp"

namespace trainer {

/// Returns the weights and the momentum, with a state that has `epochs` done. Its recipe has only what the
/// optimiser saved, and its split is empty. Throws InputError, also for a damaged file, which is not ours to
/// move.
Checkpoint read_script_checkpoint(const std::filesystem::path& path, int epochs, const Network& network);

}  // namespace trainer
