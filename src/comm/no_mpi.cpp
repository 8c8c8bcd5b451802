// A build without MPI uses this file. Its jobs have one rank.
#include <stdexcept>

#include "comm/communicator.hpp"
#include "comm/mailbox.hpp"

namespace trainer {

std::unique_ptr<Communicator> make_mpi_communicator(const World& /*world*/) {
  throw std::logic_error("this build has no MPI to connect ranks with");
}

std::unique_ptr<Mailbox> make_mpi_mailbox() { throw std::logic_error("this build has no MPI to send with"); }

}  // namespace trainer
