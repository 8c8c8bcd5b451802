#include "train/memory_check.hpp"

#include <fmt/format.h>

#include "support/error.hpp"

namespace trainer {

std::size_t require_memory(const MemoryLimit& limit, int batch_size,
                           const std::function<std::size_t(int)>& needed, const char* how_to_get_more) {
  const std::size_t bytes = needed(batch_size);
  if (bytes <= limit.bytes) return limit.bytes - bytes;

  int fits = 0;
  for (int too_large = batch_size; too_large - fits > 1;) {
    const int middle = fits + (too_large - fits) / 2;
    (needed(middle) <= limit.bytes ? fits : too_large) = middle;
  }
  const std::string fix = fits > 0 ? fmt::format("the largest that fits is --batch-size {}, or", fits)
                                   : "no batch size fits, so lower --val-batch-size or --image-size, or";
  throw InputError(fmt::format("a batch of {} needs {} MB, but the limit of {} is {} MB; {} {}", batch_size,
                               bytes >> 20, limit.source, limit.bytes >> 20, fix, how_to_get_more));
}

}  // namespace trainer
