#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace trainer::cpu {

/// Counts the bytes that would pass between memory and the last-level caches of a rank.
///
/// Any core may take any task, so neighbouring tasks get different caches, and no parallel region finds what
/// an earlier one left. The threads' own scratch memory is taken to stay in cache.
class TrafficCounter {
 public:
  enum class Access {
    read,
    write,            ///< A store, for which the cache first reads what it lacks.
    bypassing_write,  ///< A non-temporal store.
  };
  struct Totals {
    long regions = 0;
    double bytes = 0;
  };

  /// The stand-ins have the signatures of the back end's kernels, so they reach the counter through this.
  static TrafficCounter& instance();

  /// Starts a new count, with that many empty caches.
  void reset(long count, long bytes_each);
  void begin_region(long tasks, std::span<const float> thread_scratch);
  void begin_task(long task) { cache_ = task % std::ssize(caches_); }
  /// Counts `rows` rows of `bytes` each, which lie `stride` bytes apart.
  void access(Access kind, const void* first, long bytes, long rows = 1, long stride = 0);
  void add_bytes(double bytes) { totals_.bytes += bytes; }

  const Totals& totals() const { return totals_; }

 private:
  struct Block {
    std::uintptr_t number = 0;
    int last_region = -1;
    bool is_dirty = false;
  };
  /// The most recently used block is first.
  using Set = std::array<Block, 4>;

  void access_row(Access kind, std::uintptr_t address, long bytes);

  std::vector<std::vector<Set>> caches_;
  long cache_ = 0;
  int region_ = 0;
  std::span<const float> thread_scratch_;
  Totals totals_;
};

}  // namespace trainer::cpu
