#include "comm/mpi/heartbeat.hpp"

#include "launch/mpi_check.hpp"

namespace trainer {

std::optional<int> Heartbeat::silent_neighbor(double patience_seconds) {
  const bool new_stall = since_asked_.lap() > patience_seconds / 2;
  if (heard_.exchange(false) || new_stall) silence_.lap();
  due_ = true;
  return silence_.seconds() >= patience_seconds ? std::optional(previous_) : std::nullopt;
}

void Heartbeat::serve() {
  if (!due_.exchange(false)) return;
  constexpr int tag = 1;
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(MPI_Isend(nullptr, 0, MPI_BYTE, next_, tag, MPI_COMM_WORLD, &request));
  check_mpi(MPI_Request_free(&request));
  for (int arrived = 1; arrived != 0;) {
    check_mpi(MPI_Iprobe(previous_, tag, MPI_COMM_WORLD, &arrived, MPI_STATUS_IGNORE));
    if (arrived == 0) break;
    check_mpi(MPI_Recv(nullptr, 0, MPI_BYTE, previous_, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    heard_ = true;
  }
}

}  // namespace trainer
