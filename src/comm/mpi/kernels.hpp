#pragma once

#include "comm/fabric.hpp"

namespace trainer::comm {

/// Runs the kernel on the calling thread, in host memory.
void run_on_host(const Kernel& kernel);

}  // namespace trainer::comm
