#pragma once

#include "cli/flags.hpp"
#include "train/config.hpp"

namespace trainer {

/// Those of add_communication_flags() that `trainer allreduce` has too.
void add_sum_flags(Flags& flags, Config& config);

}  // namespace trainer
