// The MPI library's start and end, and what it knows of the ranks. A build without MPI has no_mpi.cpp
// instead.
#pragma once

#include <string>
#include <vector>

#include "launch/cores.hpp"
#include "launch/identity.hpp"

namespace trainer {

enum class MpiFamily { none, open_mpi, other };

MpiFamily mpi_family();
/// Empty if the build has no MPI.
std::string mpi_version();

struct Membership {
  Identity identity;
  int cpu_sharers = 1;               ///< The ranks on this node that have exactly this rank's CPUs
  std::vector<int> node_leaders{0};  ///< By rank: the lowest rank on its node
};

/// Collective. `cpus` are this rank's.
Membership start_mpi(const CpuSet& cpus);
void stop_mpi();

}  // namespace trainer
