#pragma once

#include <cstddef>
#include <memory>

#include "backend/backend.hpp"

namespace trainer::cpu {

/// Plans for `threads` OpenMP threads. Use it from the thread that made it.
std::unique_ptr<Backend> make_backend(const Plan& plan, int threads);

/// What make_backend() would allocate, without allocating it.
std::size_t memory_needed(const Plan& plan, int threads);

}  // namespace trainer::cpu
