#include "doctor/binding.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <future>
#include <iterator>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <sstream>

#include "support/environment.hpp"

namespace trainer {
namespace {

using Fault = std::optional<std::string>;

/// A thread that asks for every CPU gets those of the job's control group.
int cores_of_job() {
  const auto widen = [] {
    std::vector<int> all(CPU_SETSIZE);
    std::iota(all.begin(), all.end(), 0);
    CpuSet(all).adopt();
    return CpuSet::of_process().physical_cores();
  };
  const long cores = std::async(std::launch::async, widen).get();
  return static_cast<int>(std::min(cores, environment_number("SLURM_CPUS_ON_NODE").value_or(cores)));
}

int count_numa_domains(const std::vector<int>& cpus) {
  std::set<std::string> domains;
  for (const int cpu : cpus) {
    std::error_code unknown_topology;
    const std::string folder = fmt::format("/sys/devices/system/cpu/cpu{}", cpu);
    for (const auto& entry : std::filesystem::directory_iterator(folder, unknown_topology)) {
      if (const std::string name = entry.path().filename(); name.starts_with("node")) domains.insert(name);
    }
  }
  return std::max(static_cast<int>(domains.size()), 1);
}

Fault find_overlap(const std::vector<Binding>& ranks) {
  std::map<std::pair<std::string, int>, std::size_t> owners;
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    for (const int cpu : ranks[rank].cpus) {
      const auto [owner, is_new] = owners.try_emplace({ranks[rank].host, cpu}, rank);
      if (is_new) continue;
      return fmt::format(
          "ranks {} and {} overlap on CPU {} of {}; give each its own cores with srun -c N --cpu-bind=cores "
          "or mpirun --map-by slot:PE=N",
          owner->second, rank, cpu, ranks[rank].host);
    }
  }
  return std::nullopt;
}

Fault find_crowding(const std::vector<Binding>& ranks) {
  const auto rank = std::ranges::find_if(ranks, [](const Binding& b) { return b.threads > b.cores; });
  if (rank == ranks.end()) return std::nullopt;
  return fmt::format(
      "rank {} on {} runs {} threads on {} core(s); lower --threads, or give srun --hint=nomultithread",
      rank - ranks.begin(), rank->host, rank->threads, rank->cores);
}

Fault find_idle_cores(const std::vector<Binding>& ranks) {
  std::map<std::string, int> busy;
  for (const Binding& rank : ranks) busy[rank.host] += std::min(rank.threads, rank.cores);
  for (const Binding& rank : ranks) {
    if (busy[rank.host] >= rank.node_cores) continue;
    return fmt::format("{} of {} cores on {} are idle; start more ranks, or give each more with srun -c",
                       rank.node_cores - busy[rank.host], rank.node_cores, rank.host);
  }
  return std::nullopt;
}

Fault find_numa_span(const std::vector<Binding>& ranks) {
  const auto rank = std::ranges::find_if(ranks, [](const Binding& b) { return b.numa_domains > 1; });
  if (rank == ranks.end()) return std::nullopt;
  return fmt::format(
      "rank {} on {} spans {} NUMA domains, so some of its memory is far; one rank a domain may be faster, "
      "which the sweep measures",
      rank - ranks.begin(), rank->host, rank->numa_domains);
}

}  // namespace

Binding read_binding(const std::string& host, const CpuSet& cpus, int threads) {
  return {host, threads, cores_of_job(), count_numa_domains(cpus.list()), cpus.list(), cpus.physical_cores()};
}

std::string serialize(const Binding& binding) {
  return fmt::format("{}\n{} {} {} {} {}", binding.host, binding.threads, binding.node_cores,
                     binding.numa_domains, binding.cores, fmt::join(binding.cpus, " "));
}

Binding parse_binding(const std::string& text) {
  std::istringstream fields(text);
  Binding binding;
  std::getline(fields, binding.host);
  fields >> binding.threads >> binding.node_cores >> binding.numa_domains >> binding.cores;
  binding.cpus.assign(std::istream_iterator<int>(fields), {});
  return binding;
}

std::vector<std::string> binding_faults(const std::vector<Binding>& ranks) {
  std::vector<std::string> faults;
  for (const auto find : {find_overlap, find_crowding, find_idle_cores, find_numa_span}) {
    if (const Fault fault = find(ranks)) faults.push_back(*fault);
  }
  return faults;
}

}  // namespace trainer
