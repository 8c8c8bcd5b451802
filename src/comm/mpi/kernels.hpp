#pragma once

#include "comm/fabric.hpp"

namespace trainer::comm {

/// On the calling thread, in host memory.
void run_on_host(const Kernel& kernel);

}  // namespace trainer::comm
