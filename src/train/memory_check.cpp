#include "train/memory_check.hpp"

#include <fmt/format.h>

#include "support/error.hpp"
#include "support/search.hpp"

namespace trainer {

std::size_t require_memory(const MemoryLimit& limit, int batch_size,
                           const std::function<std::size_t(int)>& needed, const char* how_to_get_more) {
  const std::size_t bytes = needed(batch_size);
  if (bytes <= limit.bytes) return limit.bytes - bytes;

  const int fits = largest_that_fits(batch_size, [&](int batch) { return needed(batch) <= limit.bytes; });
  const std::string fix = fits > 0 ? fmt::format("the largest that fits is --batch-size {}, or", fits)
                                   : "no batch size fits, so lower --val-batch-size or --image-size, or";
  throw InputError(fmt::format("a batch of {} needs {} MB, but the limit of {} is {} MB; {} {}", batch_size,
                               bytes >> 20, limit.source, limit.bytes >> 20, fix, how_to_get_more));
}

}  // namespace trainer
