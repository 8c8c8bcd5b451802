// What only real hardware can show: cuDNN's numerics, the kernels under a real scheduler, and NCCL's
// transports.
#pragma once

#include <vector>

#include "backend/conformance/conformance.hpp"
#include "gpu/gpu.hpp"

namespace trainer::gpu {

std::vector<Precision> precisions_of(const Gpu& gpu);

/// The conformance suite.
conformance::Outcome check_operations(Gpu& gpu, Precision precision,
                                      const cuda::BackendOptions& options = {});

/// Collective. Sums a gradient buffer of 16 MB, in buckets, and returns how many of its elements are wrong.
std::size_t count_wrong_sums(Gpu& gpu, comm::Fabric& fabric, int rank, int ranks);

}  // namespace trainer::gpu
