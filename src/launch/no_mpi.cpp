// For a build without MPI, whose jobs have one rank.
#include <stdexcept>

#include "launch/mpi_runtime.hpp"

namespace trainer {

MpiFamily mpi_family() { return MpiFamily::none; }
std::string mpi_version() { return {}; }
Membership start_mpi(const CpuSet& /*cpus*/) { throw std::logic_error("this build has no MPI to start"); }
void stop_mpi() {}

}  // namespace trainer
