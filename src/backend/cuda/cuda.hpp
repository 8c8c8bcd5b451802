#pragma once

#include <memory>

#include "backend/backend.hpp"
#include "backend/cuda/device.hpp"

namespace trainer::cuda {

/// Returns the most memory that the plan can take, including cuDNN's workspace and the kernels that it loads
/// lazily. It allocates nothing on the GPU. It throws InputError if a batch is too large to index.
std::size_t bytes_needed(const Device& device, const Plan& plan);

/// Throws InputError if the GPU lacks the precision, and Error if an allocation fails. To refuse a plan
/// before the slow choice of cuDNN's plans, compare bytes_needed() with the free memory first. The device
/// must outlive the back end.
std::unique_ptr<Backend> make_backend(const Device& device, const Plan& plan,
                                      const BackendOptions& options = {});

}  // namespace trainer::cuda
