// Through MPI's profiling interface, spoils one value of the first sum of gradients that this rank receives.
#include <mpi.h>

namespace {

float* victim = nullptr;
const MPI_Request* carrier = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are MPI's.
extern "C" int MPI_Iallgatherv(const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf,
                               const int recvcounts[], const int displs[], MPI_Datatype recvtype,
                               MPI_Comm comm, MPI_Request* request) {
  if (victim == nullptr && recvtype == MPI_FLOAT) {
    victim = static_cast<float*>(recvbuf);
    carrier = request;
  }
  return PMPI_Iallgatherv(sendbuf, sendcount, sendtype, recvbuf, recvcounts, displs, recvtype, comm, request);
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
