#include "tools/doctor/binding.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <future>
#include <map>
#include <numeric>
#include <optional>
#include <set>

#include "support/environment.hpp"

namespace trainer {
namespace {

using Fault = std::optional<std::string>;

/// A thread that asks for every CPU gets those of the job's control group.
int cores_of_job() {
  const auto widen = [] {
    std::vector<int> all(CPU_SETSIZE);
    std::iota(all.begin(), all.end(), 0);
    CpuSet(all).bind_this_thread();
    return CpuSet::of_thread().physical_cores().size();
  };
  const auto cores = static_cast<long>(std::async(std::launch::async, widen).get());
  return static_cast<int>(std::min(cores, environment_number("SLURM_CPUS_ON_NODE").value_or(cores)));
}

/// Names the first two ranks of one host whose `places` have one in common.
struct Collision {
  std::size_t first_rank, second_rank;
  int place;
};

std::optional<Collision> find_collision(const std::vector<Binding>& ranks,
                                        std::vector<int> Binding::* places) {
  std::map<std::pair<std::string, int>, std::size_t> owners;
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    for (const int place : ranks[rank].*places) {
      const auto [owner, is_new] = owners.try_emplace({ranks[rank].host, place}, rank);
      if (!is_new) return Collision{owner->second, rank, place};
    }
  }
  return std::nullopt;
}

Fault find_overlap(const std::vector<Binding>& ranks) {
  if (const auto cpu = find_collision(ranks, &Binding::cpus)) {
    return fmt::format(
        "ranks {} and {} overlap on CPU {} of {}; give each its own cores with srun -c N --cpu-bind=cores "
        "or mpirun --map-by slot:PE=N",
        cpu->first_rank, cpu->second_rank, cpu->place, ranks[cpu->first_rank].host);
  }
  if (const auto core = find_collision(ranks, &Binding::cores)) {
    return fmt::format(
        "ranks {} and {} have hardware threads of one core, that of CPU {} of {}; give each whole cores with "
        "srun --hint=nomultithread --cpu-bind=cores",
        core->first_rank, core->second_rank, core->place, ranks[core->first_rank].host);
  }
  return std::nullopt;
}

Fault find_crowding(const std::vector<Binding>& ranks) {
  const auto rank = std::ranges::find_if(ranks, [](const Binding& b) { return b.threads > b.core_count(); });
  if (rank == ranks.end()) return std::nullopt;
  return fmt::format(
      "rank {} on {} runs {} threads on {} core(s); lower --threads, or give srun --hint=nomultithread",
      rank - ranks.begin(), rank->host, rank->threads, rank->core_count());
}

Fault find_idle_cores(const std::vector<Binding>& ranks) {
  std::map<std::string, int> threads;
  std::map<std::string, std::set<int>> cores;
  for (const Binding& rank : ranks) {
    threads[rank.host] += std::min(rank.threads, rank.core_count());
    cores[rank.host].insert(rank.cores.begin(), rank.cores.end());
  }
  for (const Binding& rank : ranks) {
    const int idle =
        rank.node_cores - std::min(threads[rank.host], static_cast<int>(cores[rank.host].size()));
    if (idle <= 0) continue;
    return fmt::format("{} of {} cores on {} are idle; start more ranks, or give each more with srun -c",
                       idle, rank.node_cores, rank.host);
  }
  return std::nullopt;
}

Fault find_numa_span(const std::vector<Binding>& ranks) {
  const auto rank = std::ranges::find_if(ranks, [](const Binding& b) { return b.numa_domains > 1; });
  if (rank == ranks.end()) return std::nullopt;
  return fmt::format(
      "rank {} on {} spans {} NUMA domains, so its memory is spread over them and some of it is far; one "
      "rank a "
      "domain may be faster, which the sweep measures",
      rank - ranks.begin(), rank->host, rank->numa_domains);
}

}  // namespace

Binding read_binding(const std::string& host, const CpuSet& cpus, int threads) {
  return {host,           threads,
          cores_of_job(), static_cast<int>(cpus.numa_domains().size()),
          cpus.list(),    cpus.physical_cores()};
}

std::vector<std::string> binding_faults(const std::vector<Binding>& ranks) {
  std::vector<std::string> faults;
  for (const auto find : {find_overlap, find_crowding, find_idle_cores, find_numa_span}) {
    if (const Fault fault = find(ranks)) faults.push_back(*fault);
  }
  return faults;
}

}  // namespace trainer
