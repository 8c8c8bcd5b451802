// Through MPI's profiling interface, spoils one value of the first sum of gradients that this rank receives.
#include <mpi.h>

namespace {

MPI_Comm first_used = MPI_COMM_NULL;
float* victim = nullptr;
const MPI_Request* carrier = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are MPI's.
extern "C" int MPI_Ialltoallv(const void* sendbuf, const int sendcounts[], const int sdispls[],
                              MPI_Datatype sendtype, void* recvbuf, const int recvcounts[],
                              const int rdispls[], MPI_Datatype recvtype, MPI_Comm comm,
                              MPI_Request* request) {
  // Between two ranks the first call on a communicator brings terms, and the second their sums.
  if (victim == nullptr && comm == first_used) {
    victim = static_cast<float*>(recvbuf);
    carrier = request;
  }
  if (first_used == MPI_COMM_NULL) first_used = comm;
  return PMPI_Ialltoallv(sendbuf, sendcounts, sdispls, sendtype, recvbuf, recvcounts, rdispls, recvtype, comm,
                         request);
}

extern "C" int MPI_Testall(int count, MPI_Request requests[], int* flag, MPI_Status statuses[]) {
  const int result = PMPI_Testall(count, requests, flag, statuses);
  if (*flag != 0 && requests == carrier) {
    *victim += 0.01F;
    carrier = nullptr;
  }
  return result;
}
// NOLINTEND(readability-identifier-naming)
