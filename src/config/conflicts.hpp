// The rules for options that do not go together.
#pragma once

#include "config/config.hpp"

namespace trainer {

/// Throws InputError for options that exclude each other, and for one that another leaves without effect. If
/// the other comes from a later source, as a flag does after a --config file, the idle option is reset
/// instead.
void resolve_conflicts(Config& config);

/// Throws InputError if the command lacks an option that it needs, or has one that it cannot use. Of a
/// training's two splits, `eval` keeps the one that is meant.
void require_inputs(Config& config);

}  // namespace trainer
