#include "backend/cpu/runtime/thread_team.hpp"

#include <omp.h>

#include <algorithm>

#include "backend/cpu/runtime/matrix_copy.hpp"
#include "launch/cores.hpp"

namespace trainer::cpu {
namespace {

/// Returns the NUMA domains in which the team may run. Pinned threads can leave some of the rank's CPUs
/// unused.
std::vector<int> numa_domains_of_team(int threads) {
  if (threads == 1) return {};
  CpuSet cpus;
#pragma omp parallel num_threads(threads)
#pragma omp critical
  cpus |= CpuSet::of_thread();
  return cpus.numa_domains();
}

}  // namespace

ThreadTeam::ThreadTeam(int threads, const Processor& processor)
    : threads_(threads), processor_(processor), regions_{{{1}, {1}, {2}, {threads}, {threads}}} {
  // oneDNN plans for OpenMP's default team size.
  omp_set_dynamic(0);
  omp_set_num_threads(threads);
}

void ThreadTeam::reserve(Scratch kind, long floats) {
  constexpr long page_floats = 1024;
  long& reserved = regions_[static_cast<int>(kind)].floats;
  reserved = std::max(reserved, round_up(floats, page_floats));
}

std::size_t ThreadTeam::reserved_bytes() const {
  std::size_t bytes = 0;
  for (const Region& region : regions_) bytes += region.bytes();
  return bytes;
}

void ThreadTeam::allocate() {
  numa_domains_ = numa_domains_of_team(threads_);
  for (Region& region : regions_) {
    region.memory = MappedMemory(region.bytes());
    // A thread's own scratch memory stays near it.
    if (&region < &regions_[static_cast<int>(Scratch::per_thread)]) region.memory.interleave(numa_domains_);
    region.memory.touch(threads_);
  }
}

MappedMemory ThreadTeam::allocate_shared(std::size_t bytes) const {
  MappedMemory memory(bytes);
  memory.interleave(numa_domains_);
  memory.touch(threads_);
  return memory;
}

Tasks ThreadTeam::sum_arrays(const float* from, long arrays, long count, float* to, bool add) const {
  constexpr long in_first_level_cache = 4096;
  const long limit = std::min(in_first_level_cache, ceil_div(count, target_task_count()));
  const Partition partition = Partition::by_size(count, limit, cache_line_floats);
  return {partition.count(), [=](long task, int) {
            const Interval interval = partition[task];
            for (long array = 0; array < arrays; ++array) {
              copy_matrix({from + array * count + interval.begin}, {1, interval.size}, {to + interval.begin},
                          add || array > 0);
            }
          }};
}

}  // namespace trainer::cpu
