#include "launch/cores.hpp"

#include <fmt/format.h>
#include <omp.h>

#include <algorithm>
#include <set>

#include "support/environment.hpp"
#include "support/error.hpp"

namespace trainer {

CpuSet::CpuSet(const std::vector<int>& cpus) {
  for (const int cpu : cpus) CPU_SET(cpu, &set_);
}

CpuSet CpuSet::of_thread() {
  CpuSet cpus;
  if (sched_getaffinity(0, sizeof(cpus.set_), &cpus.set_) != 0) {
    throw Error(
        fmt::format("cannot read this process's CPU affinity; at most {} CPUs are supported", CPU_SETSIZE));
  }
  return cpus;
}

CpuSet CpuSet::of_process() {
  CpuSet cpus = of_thread();
  // OpenMP's places are cut from the mask that the process started with.
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> ids(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, ids.data());
    cpus |= CpuSet(ids);
  }
  return cpus;
}

std::vector<int> CpuSet::list() const {
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set_)) cpus.push_back(cpu);
  }
  return cpus;
}

std::vector<int> CpuSet::distinct(int CpuPlace::* place) const {
  std::set<int> places;
  for (const int cpu : list()) places.insert(locate_cpu(cpu).*place);
  return {places.begin(), places.end()};
}

std::string CpuSet::to_string() const {
  const std::vector<int> cpus = list();
  std::string text;
  for (std::size_t first = 0, last = 0; first < cpus.size(); first = ++last) {
    while (last + 1 < cpus.size() && cpus[last + 1] == cpus[last] + 1) ++last;
    text += fmt::format("{}{}", first > 0 ? "," : "", cpus[first]);
    if (last > first) text += fmt::format("-{}", cpus[last]);
  }
  return text;
}

void CpuSet::bind_this_thread() const {
  // A failure is harmless, since the thread keeps its current affinity.
  static_cast<void>(sched_setaffinity(0, sizeof(set_), &set_));
}

CpuSet& CpuSet::operator|=(const CpuSet& other) {
  CPU_OR(&set_, &set_, &other.set_);
  return *this;
}

ThreadBudget choose_threads(std::optional<int> requested, const CpuSet& cpus, int sharers) {
  if (requested) return {*requested};
  const int share = std::max(cpus.count() / sharers, 1);
  const auto asked_by = [&](const char* variable) -> std::optional<ThreadBudget> {
    const long asked = environment_number(variable).value_or(0);
    if (asked <= 0) return std::nullopt;
    if (asked <= share) return ThreadBudget{static_cast<int>(asked)};
    return ThreadBudget{share,
                        fmt::format("{} asks for {} threads, but CPUs {} serve {} rank(s), so each runs {}; "
                                    "give srun -c or mpirun --map-by more cores, or insist with --threads",
                                    variable, asked, cpus.to_string(), sharers, share)};
  };
  const int physical_share = std::max(static_cast<int>(cpus.physical_cores().size()) / sharers, 1);
  const ThreadBudget given = asked_by("SLURM_CPUS_PER_TASK").value_or(ThreadBudget{physical_share});
  ThreadBudget budget = asked_by("OMP_NUM_THREADS").value_or(given);
  budget.cores = std::max(budget.threads, given.threads);
  return budget;
}

}  // namespace trainer
