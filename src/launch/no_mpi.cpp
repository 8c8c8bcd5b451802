// A build without MPI uses this file. Its jobs have one rank.
#include <stdexcept>

#include "launch/mpi_runtime.hpp"

namespace trainer {

MpiFamily mpi_family() { return MpiFamily::none; }
std::string mpi_version() { return {}; }
RankLayout start_mpi(const CpuSet& /*cpus*/) { throw std::logic_error("this build has no MPI to start"); }
void stop_mpi() {}

}  // namespace trainer
