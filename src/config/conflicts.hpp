// The rules for options that do not go together.
#pragma once

#include "config/config.hpp"

namespace trainer {

/// Throws InputError for options that exclude each other, and for one that another leaves without effect. If
/// the other comes from a later source, as a flag does after a --config file, the idle option is reset
/// instead.
void resolve_conflicts(Config& config);

}  // namespace trainer
