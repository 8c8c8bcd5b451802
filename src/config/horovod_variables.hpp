#pragma once

#include "config/config.hpp"

namespace trainer {

/// Takes HOROVOD_TIMELINE, HOROVOD_FUSION_THRESHOLD and HOROVOD_AUTOTUNE for the flags that were not given.
/// horovodrun passes on its own options in them. Throws InputError.
void apply_horovod_variables(Config& config);

}  // namespace trainer
