#pragma once

#include "comm/fabric.hpp"
#include "doctor/checklist.hpp"
#include "train/watchdog.hpp"

namespace trainer {

/// Collective. Sums a buffer over MPI as training does, checks every value, times it, and looks for TCP.
void check_allreduce(const Job& job, double megabytes, Watchdog& watchdog, Checklist& checklist);

/// Collective. What --autotune and --fp16-allreduce use beyond NCCL's own sum in fp32: its sends and
/// receives, and our kernels.
void check_gpu_exchanges(const Job& job, comm::Fabric& fabric, Watchdog& watchdog, Checklist& checklist);

}  // namespace trainer
