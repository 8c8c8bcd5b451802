#pragma once

#include <memory>

#include "backend/backend.hpp"
#include "backend/cuda/device.hpp"

namespace trainer::cuda {

/// Throws InputError if the GPU lacks the precision or the memory. The device must outlive the back end.
std::unique_ptr<Backend> make_backend(const Device& device, const Plan& plan,
                                      const BackendOptions& options = {});

}  // namespace trainer::cuda
