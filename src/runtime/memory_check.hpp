// Words the refusal of a plan that does not fit, for the host's memory and for a GPU's.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "launch/memory_limit.hpp"

namespace trainer {

/// A size is 0 in a run that has no such batches.
struct BatchSizes {
  int training = 0;
  int validation = 0;
};

using BytesNeeded = std::function<std::size_t(BatchSizes)>;

/// Returns `needed(sizes)`. If that exceeds the limit, it throws InputError, which names the largest batch
/// that fits and then `how_to_get_more`.
std::size_t require_memory(const MemoryLimit& limit, BatchSizes sizes, const BytesNeeded& needed,
                           const std::string& how_to_get_more);

}  // namespace trainer
