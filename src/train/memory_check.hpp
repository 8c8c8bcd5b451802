#pragma once

#include <cstddef>
#include <functional>

#include "launch/memory_limit.hpp"

namespace trainer {

/// Returns the bytes that `batch_size` leaves over. If `needed(batch_size)` exceeds the limit, it throws
/// InputError that names the largest batch that fits, and `how_to_get_more`.
std::size_t require_memory(const MemoryLimit& limit, int batch_size,
                           const std::function<std::size_t(int)>& needed, const char* how_to_get_more);

}  // namespace trainer
