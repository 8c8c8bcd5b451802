// Finds faults in the way that a launcher has bound ranks to cores.
#pragma once

#include <string>
#include <vector>

#include "launch/cores.hpp"
#include "support/fields.hpp"

namespace trainer {

struct Binding {
  std::string host;
  int threads = 1;
  int node_cores = 1;      ///< The physical cores that the job may use on this host.
  int numa_domains = 1;    ///< The number of domains that `cpus` lie in.
  std::vector<int> cpus;   ///< The CPUs on which the rank may run.
  std::vector<int> cores;  ///< The physical cores of `cpus`, each by its first hardware thread.
  TRAINER_FIELDS(host, threads, node_cores, numa_domains, cpus, cores)

  int core_count() const { return static_cast<int>(cores.size()); }
};

/// Returns the binding of this process, which was given `cpus`.
Binding read_binding(const std::string& host, const CpuSet& cpus, int threads);

/// `ranks` is in the order of ranks. Returns one line for each kind of fault, with its first instance and the
/// fix.
std::vector<std::string> binding_faults(const std::vector<Binding>& ranks);

}  // namespace trainer
