#pragma once

#include <memory>

#include "backend/backend.hpp"
#include "backend/cuda/device.hpp"

namespace trainer::cuda {

/// The most that the plan can come to, with cuDNN's workspace and the kernels that it loads as it meets them.
/// Allocates nothing on the GPU. Throws InputError if a batch is too large to index.
std::size_t bytes_needed(const Device& device, const Plan& plan);

/// Throws InputError if the GPU lacks the precision or the memory. The device must outlive the back end.
std::unique_ptr<Backend> make_backend(const Device& device, const Plan& plan,
                                      const BackendOptions& options = {});

}  // namespace trainer::cuda
