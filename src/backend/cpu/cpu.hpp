#pragma once

#include <cstddef>
#include <memory>

#include "backend/backend.hpp"
#include "config/choices.hpp"

namespace trainer::cpu {

/// False in a build without oneDNN, which can neither make nor plan a back end.
bool is_built();

/// What any back end would say of itself, apart from its memory.
DeviceInfo describe();

/// Whether this CPU has instructions for bf16's products. Without them it is right, but slower than fp32.
bool has_bf16();

/// For fp32 or bf16. Plans for `threads` OpenMP threads. Use it from the thread that made it.
std::unique_ptr<Backend> make_backend(const Plan& plan, int threads,
                                      ConvAlgorithm algorithm = ConvAlgorithm::automatic);

/// What make_backend() would allocate, without allocating it.
std::size_t memory_needed(const Plan& plan, int threads, ConvAlgorithm algorithm = ConvAlgorithm::automatic);

}  // namespace trainer::cpu
