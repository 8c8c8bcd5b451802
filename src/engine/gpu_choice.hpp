// Chooses each rank's GPU, and connects the ranks' GPUs.
#pragma once

#include <memory>

#include "comm/job.hpp"
#include "config/options.hpp"
#include "engine/gpu/gpu.hpp"

namespace trainer {

/// Collective. Opens a GPU on every rank, or returns null on every rank if --backend comes to CPUs. Throws
/// SharedError if a GPU that was asked for or granted cannot be used, or would be shared.
std::unique_ptr<gpu::Gpu> open_gpu(const DeviceOptions& options, const Job& job);

/// Collective. A rank that waits for the others well past --stall-timeout ends its process.
std::unique_ptr<comm::Fabric> connect_gpus(gpu::Gpu& gpu, Communicator& ranks, double stall_timeout);

}  // namespace trainer
