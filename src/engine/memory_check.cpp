#include "engine/memory_check.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/error.hpp"

namespace trainer {
namespace {

/// Lowers one batch size if that is enough, and otherwise both.
std::string advise_smaller_batches(BatchSizes sizes, const std::function<bool(BatchSizes)>& fits) {
  if (const int size = largest_that_fits(sizes.training, [&](int n) { return fits({n, sizes.validation}); }))
    return fmt::format("the largest that fits is --batch-size {},", size);
  if (const int size = largest_that_fits(sizes.validation, [&](int n) { return fits({sizes.training, n}); }))
    return fmt::format("the largest that fits is --val-batch-size {},", size);
  const int both = std::min(sizes.training, sizes.validation);
  if (const int size = largest_that_fits(both, [&](int n) { return fits({n, n}); }))
    return fmt::format("the largest that fits is --batch-size {0} with --val-batch-size {0},", size);
  return "no batch size fits, so lower --image-size,";
}

}  // namespace

std::size_t require_memory(const MemoryLimit& limit, BatchSizes sizes, const BytesNeeded& needed,
                           const std::string& how_to_get_more) {
  const std::size_t bytes = needed(sizes);
  if (bytes <= limit.bytes) return bytes;

  const std::string advice =
      advise_smaller_batches(sizes, [&](BatchSizes tried) { return needed(tried) <= limit.bytes; });
  const bool validation_is_larger = sizes.training > 0 && sizes.validation > sizes.training;
  throw InputError(
      fmt::format("a batch of {}{} needs {} MB, but the limit of {} is {} MB; {} or {}",
                  sizes.training > 0 ? sizes.training : sizes.validation,
                  validation_is_larger ? fmt::format(", and of {} in validation,", sizes.validation) : "",
                  bytes >> 20, limit.source, limit.bytes >> 20, advice, how_to_get_more));
}

}  // namespace trainer
