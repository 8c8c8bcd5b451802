#include "runtime/io_threads.hpp"

#include <algorithm>

#include "launch/memory_limit.hpp"

namespace trainer {
namespace {

int default_io_threads(int num_workers, int local_ranks, bool feeds_a_gpu) {
  if (num_workers == 0) return 0;
  // A rank on each of 192 cores must stay within ulimit -u, which is often 4096.
  constexpr std::size_t most_on_a_node = 512;
  // Training's and validation's threads together take at most a tenth of what ulimit -d or -v leaves.
  const std::size_t affordable =
      process_memory_limit().bytes / 20 / (thread_stack_bytes() + thread_heap_bytes());
  const std::size_t enough = feeds_a_gpu ? 64 : 32;
  return std::max(num_workers,
                  static_cast<int>(std::min({enough, most_on_a_node / local_ranks, affordable})));
}

}  // namespace

int decoding_threads(const DataOptions& options, const ThreadBudget& budget, bool feeds_a_gpu) {
  // On CPUs one loader thread keeps up with dozens that compute, and sleeps the rest of the time.
  const int useful = feeds_a_gpu ? budget.cores : (budget.threads + 15) / 16;
  return std::min(options.num_workers().value_or(useful), useful);
}

ReadAhead::Options read_ahead_options(const DataOptions& options, const World& world,
                                      const ThreadBudget& budget, bool feeds_a_gpu) {
  const int num_workers = options.num_workers().value_or(decoding_threads(options, budget, feeds_a_gpu));
  return {.threads = options.io_threads().value_or(
              default_io_threads(num_workers, world.identity().local_size, feeds_a_gpu)),
          .on_thread_start = [cpus = world.cpus()] { cpus.bind_this_thread(); }};
}

}  // namespace trainer
