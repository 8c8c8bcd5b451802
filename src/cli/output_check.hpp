#pragma once

#include "config/config.hpp"

namespace trainer {

/// Throws InputError if one of a command's outputs would replace an input or another output, or cannot be
/// written. It goes by the options' declarations, and leaves nothing behind. Rank 0 calls it before any work.
void require_safe_outputs(const Config& config);

}  // namespace trainer
