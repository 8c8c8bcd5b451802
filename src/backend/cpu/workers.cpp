#include "backend/cpu/workers.hpp"

#include <algorithm>

#include "backend/cpu/copy.hpp"
#include "launch/cores.hpp"

namespace trainer::cpu {
namespace {

/// Those in which the team may run. Pinned threads can leave some of the rank's CPUs unused.
std::vector<int> numa_domains_of_team(int threads) {
  if (threads == 1) return {};
  CpuSet cpus;
#pragma omp parallel num_threads(threads)
#pragma omp critical
  cpus |= CpuSet::of_thread();
  return cpus.numa_domains();
}

}  // namespace

Workers::Workers(int threads) : threads_(threads), regions_{{{1}, {1}, {threads}}} {
  // oneDNN plans for OpenMP's default team.
  omp_set_dynamic(0);
  omp_set_num_threads(threads);
}

void Workers::reserve(Scratch kind, long floats) {
  constexpr long page_floats = 1024;
  long& reserved = regions_[static_cast<int>(kind)].floats;
  reserved = std::max(reserved, round_up(floats, page_floats));
}

std::size_t Workers::reserved_bytes() const {
  std::size_t bytes = 0;
  for (const Region& region : regions_) bytes += region.bytes();
  return bytes;
}

void Workers::allocate() {
  numa_domains_ = numa_domains_of_team(threads_);
  for (Region& region : regions_) {
    region.pages = Pages(region.bytes());
    // A thread's own scratch memory stays near it.
    if (region.copies == 1) region.pages.interleave(numa_domains_);
    region.pages.touch(threads_);
  }
}

Pages Workers::allocate_shared(std::size_t bytes) const {
  Pages pages(bytes);
  pages.interleave(numa_domains_);
  pages.touch(threads_);
  return pages;
}

void Workers::sum(const float* from, long parts, long count, float* to, bool add) const {
  constexpr long in_first_level_cache = 4096;
  const long limit = std::min(in_first_level_cache, ceil_div(count, wanted_pieces()));
  const Split split = Split::even(count, limit, line_floats);
  run(split.count(), [&](long piece, int) {
    const Span span = split[piece];
    for (long part = 0; part < parts; ++part) {
      copy_matrix({from + part * count + span.begin}, {1, span.size}, {to + span.begin}, add || part > 0);
    }
  });
}

}  // namespace trainer::cpu
