#include "counter.hpp"

#include <bit>
#include <utility>

namespace trainer::cpu {
namespace {

/// Blocks of four cache lines make the count fast, and few rows of a tile are shorter.
constexpr std::size_t block_bytes = 256;

}  // namespace

TrafficCounter& TrafficCounter::instance() {
  static TrafficCounter counter;
  return counter;
}

void TrafficCounter::reset(long count, long bytes_each) {
  *this = {};
  caches_.assign(count, std::vector<Set>(std::bit_floor(bytes_each / block_bytes / Set().size())));
}

void TrafficCounter::begin_region(long tasks, std::span<const float> thread_scratch) {
  // A single task runs without waking the other threads.
  if (tasks > 1) ++totals_.regions;
  ++region_;
  thread_scratch_ = thread_scratch;
}

void TrafficCounter::access(Access kind, const void* first, long bytes, long rows, long stride) {
  const auto address = std::bit_cast<std::uintptr_t>(first);
  if (address - std::bit_cast<std::uintptr_t>(thread_scratch_.data()) < thread_scratch_.size_bytes()) return;
  if (stride == bytes) return access_row(kind, address, rows * bytes);
  for (long row = 0; row < rows; ++row) access_row(kind, address + row * stride, bytes);
}

void TrafficCounter::access_row(Access kind, std::uintptr_t address, long bytes) {
  if (kind == Access::bypassing_write) {
    totals_.bytes += bytes;
    return;
  }
  std::vector<Set>& cache = caches_[cache_];
  long transfers = 0;
  for (std::uintptr_t number = address / block_bytes; number * block_bytes < address + bytes; ++number) {
    Set& set = cache[number & (cache.size() - 1)];
    Block& block = set.front();
    // The search moves each block that it passes one place back, and so drops the oldest on a miss.
    const auto is_wanted = [&] { return block.number == number && block.last_region == region_; };
    for (std::size_t way = 1; way < set.size() && !is_wanted(); ++way) std::swap(block, set[way]);
    if (!is_wanted()) {
      block = {number, region_, false};
      ++transfers;
    }
    if (kind == Access::write && !block.is_dirty) {
      block.is_dirty = true;
      ++transfers;
    }
  }
  totals_.bytes += transfers * block_bytes;
}

}  // namespace trainer::cpu
