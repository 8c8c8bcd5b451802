#pragma once

#include "cli/flags.hpp"
#include "train/config.hpp"

namespace trainer {

/// After parsing: takes HOROVOD_TIMELINE, HOROVOD_FUSION_THRESHOLD and HOROVOD_AUTOTUNE for the flags that
/// were not given. horovodrun passes on its own options in them. Throws InputError.
void apply_horovod_variables(const Flags& flags, Config& config);

}  // namespace trainer
