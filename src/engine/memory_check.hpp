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

/// Finds by bisection the largest positive number below `too_large` that `fits`, or returns 0 if there is
/// none. If a number fits, every smaller one must fit too.
template <typename Predicate>
int largest_that_fits(int too_large, const Predicate& fits) {
  int largest = 0;
  while (too_large - largest > 1) {
    const int middle = largest + (too_large - largest) / 2;
    (fits(middle) ? largest : too_large) = middle;
  }
  return largest;
}

}  // namespace trainer
