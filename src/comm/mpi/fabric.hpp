#pragma once

#include <memory>

#include "comm/fabric.hpp"
#include "comm/mpi/progress_thread.hpp"

namespace trainer::comm {

/// Collectively creates a fabric for buffers in host memory. `progress` must outlive it.
std::unique_ptr<Fabric> make_mpi_fabric(ProgressThread& progress, int ranks);

/// Runs the kernel on the calling thread, in host memory.
void run_on_host(const Kernel& kernel);

}  // namespace trainer::comm
