// A build without MPI uses this file. Its jobs have one rank.
#include <stdexcept>

#include "comm/communicator.hpp"

namespace trainer {

std::unique_ptr<Communicator> make_mpi_communicator(const World& /*world*/) {
  throw std::logic_error("this build has no MPI to connect ranks with");
}

}  // namespace trainer
