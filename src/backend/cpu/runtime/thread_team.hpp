#pragma once

#include <omp.h>

#include <array>
#include <cstddef>
#include <exception>
#include <vector>

#include "backend/cpu/runtime/mapped_memory.hpp"
#include "backend/cpu/runtime/tiling.hpp"

namespace trainer::cpu {

/// Scratch memory holds nothing from one operation to the next, so all operations can share it.
enum class Scratch {
  shared,        ///< One area for the whole team.
  partial_sums,  ///< One area for PartialSums, all zeros between operations.
  per_thread,    ///< One area for each thread.
};

/// The rank's OpenMP threads and their scratch memory. Operations reserve() what they need as they are
/// planned; then allocate() is called once.
class ThreadTeam {
 public:
  explicit ThreadTeam(int threads);

  int threads() const { return threads_; }
  long target_task_count() const { return threads_ * max_tasks_per_thread(threads_); }

  void reserve(Scratch kind, long floats);
  long reserved(Scratch kind) const { return regions_[static_cast<int>(kind)].floats; }
  std::size_t reserved_bytes() const;
  void allocate();
  /// Returns resident memory that is interleaved over the team's NUMA domains. Call allocate() first.
  MappedMemory allocate_shared(std::size_t bytes) const;
  float* scratch(Scratch kind, int thread = 0) const {
    const Region& region = regions_[static_cast<int>(kind)];
    return region.memory.floats() + thread * region.floats;
  }

  /// Calls work(task, thread) for each task in [0, tasks). If any call throws, one exception is rethrown.
  template <typename Work>
  void parallel_for(long tasks, const Work& work) const {
    std::exception_ptr failure;
#pragma omp parallel for schedule(dynamic) num_threads(threads_) if (tasks > 1)
    for (long task = 0; task < tasks; ++task) {
      try {
        work(task, omp_get_thread_num());
      } catch (...) {
#pragma omp critical
        failure = std::current_exception();
      }
    }
    if (failure) std::rethrow_exception(failure);
  }

  /// Calls work(i) for each i in [0, count), handing a thread at most `limit` of them at a time.
  template <typename Work>
  void parallel_for_chunked(long count, long limit, const Work& work) const {
    const Partition partition =
        Partition::by_size(count, std::min(limit, ceil_div(count, target_task_count())));
    parallel_for(partition.count(), [&](long task, int) {
      for (long i = partition[task].begin, end = partition[task].end(); i < end; ++i) work(i);
    });
  }

  /// Stores in `to`, or adds to it, the elementwise sum of `arrays` consecutive arrays of `count` floats
  /// each. With one array this is a parallel copy.
  void sum_arrays(const float* from, long arrays, long count, float* to, bool add) const;

 private:
  struct Region {
    long copies = 1;
    long floats = 0;
    MappedMemory memory;

    std::size_t bytes() const { return copies * floats * sizeof(float); }
  };

  int threads_;
  std::vector<int> numa_domains_;
  std::array<Region, 3> regions_;
};

}  // namespace trainer::cpu
