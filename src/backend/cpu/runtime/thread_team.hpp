#pragma once

#include <array>
#include <cstddef>
#include <initializer_list>
#include <vector>

#include "backend/cpu/runtime/mapped_memory.hpp"
#include "backend/cpu/runtime/processor.hpp"
#include "backend/cpu/runtime/tasks.hpp"
#include "backend/cpu/runtime/tiling.hpp"

namespace trainer::cpu {

/// Scratch memory holds nothing from one operation to the next but the next layer's packed filter, so all
/// operations can share it.
enum class Scratch {
  shared,          ///< One area for the whole team.
  partial_sums,    ///< One area for PartialSums, all zeros between operations.
  packed_filters,  ///< Two areas, so that one filter can be packed while another is in use.
  per_thread,      ///< One area for each thread.
  per_source,      ///< Another for each thread, which a Source may use within one read.
};

/// The rank's OpenMP threads and their scratch memory. Operations reserve() what they need as they are
/// planned; then allocate() is called once.
class ThreadTeam {
 public:
  explicit ThreadTeam(int threads, const Processor& processor = Processor::detect());

  const Processor& processor() const { return processor_; }
  int threads() const { return threads_; }
  long target_task_count() const { return threads_ * max_tasks_per_thread(threads_); }

  void reserve(Scratch kind, long floats);
  long reserved(Scratch kind) const { return regions_[static_cast<int>(kind)].floats; }
  std::size_t reserved_bytes() const;
  void allocate();
  /// Returns resident memory that is interleaved over the team's NUMA domains. Call allocate() first.
  MappedMemory allocate_shared(std::size_t bytes) const;
  float* scratch(Scratch kind, int area = 0) const {
    const Region& region = regions_[static_cast<int>(kind)];
    return region.memory.floats() + area * region.floats;
  }

  /// Runs the tasks of all groups in one parallel region, and hands them out in the order given. No group may
  /// depend on another. If any task throws, one exception is rethrown.
  void run(std::initializer_list<Tasks> groups) const;

  /// Calls work(task, thread) for each task in [0, tasks).
  template <typename Work>
  void parallel_for(long tasks, const Work& work) const {
    run({{tasks, [&work](long task, int thread) { work(task, thread); }}});
  }

  /// Calls work(i) for each i in [0, count), handing a thread at most `limit` of them at a time.
  template <typename Work>
  void parallel_for_chunked(long count, long limit, const Work& work) const {
    if (count == 0) return;
    const Partition partition =
        Partition::by_size(count, std::min(limit, ceil_div(count, target_task_count())));
    parallel_for(partition.count(), [&](long task, int) {
      for (long i = partition[task].begin, end = partition[task].end(); i < end; ++i) work(i);
    });
  }

  /// Returns tasks that store in `to`, or add to it, the elementwise sum of `arrays` consecutive arrays of
  /// `count` floats each. With one array this is a parallel copy.
  Tasks sum_arrays(const float* from, long arrays, long count, float* to, bool add) const;

 private:
  struct Region {
    long copies = 1;
    long floats = 0;
    MappedMemory memory;

    std::size_t bytes() const { return copies * floats * sizeof(float); }
  };

  int threads_;
  Processor processor_;
  std::vector<int> numa_domains_;
  std::array<Region, 5> regions_;
};

}  // namespace trainer::cpu
