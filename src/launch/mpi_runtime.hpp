// Starts and stops MPI, and queries the layout of the ranks. A build without MPI implements this in
// no_mpi.cpp.
#pragma once

#include <string>
#include <vector>

#include "launch/cores.hpp"
#include "launch/identity.hpp"

namespace trainer {

enum class MpiFamily { none, open_mpi, other };

MpiFamily mpi_family();
/// Returns an empty string if the build has no MPI.
std::string mpi_version();

struct RankLayout {
  Identity identity;
  int cpu_sharers = 1;               ///< Counts the local ranks with exactly this rank's CPUs.
  std::vector<int> node_leaders{0};  ///< Maps each rank to the lowest rank on its node.
};

/// Initializes MPI and is collective. `cpus` is this rank's affinity.
RankLayout start_mpi(const CpuSet& cpus);
void stop_mpi();

}  // namespace trainer
