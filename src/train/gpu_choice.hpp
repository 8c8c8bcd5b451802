// Which GPU each rank takes, and how the ranks' GPUs find each other.
#pragma once

#include <memory>

#include "runtime/gpu/gpu.hpp"
#include "train/config.hpp"
#include "train/job.hpp"

namespace trainer {

/// Collective. Opens a GPU on every rank, or returns null on every rank if --backend comes to CPUs. Throws
/// SharedError if a GPU that was asked for or granted cannot be used, or would be shared.
std::unique_ptr<gpu::Gpu> open_gpu(const Config& config, const Job& job);

/// Collective. A rank that waits for the others well past --stall-timeout ends its process.
std::unique_ptr<comm::Fabric> connect_gpus(gpu::Gpu& gpu, Communicator& ranks, double stall_timeout);

}  // namespace trainer
