// Through MPI's profiling interface, spoils one value of the first sum of gradients that this rank receives.
#include <mpi.h>

namespace {

float* victim = nullptr;
bool struck = false;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are MPI's.
extern "C" int MPI_Iallreduce(const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                              MPI_Comm comm, MPI_Request* request) {
  victim = datatype == MPI_FLOAT && !struck ? static_cast<float*>(recvbuf) : nullptr;
  return PMPI_Iallreduce(sendbuf, recvbuf, count, datatype, op, comm, request);
}

extern "C" int MPI_Test(MPI_Request* request, int* flag, MPI_Status* status) {
  const int result = PMPI_Test(request, flag, status);
  if (*flag != 0 && victim != nullptr && !struck) {
    *victim += 0.01F;
    struck = true;
  }
  return result;
}
// NOLINTEND(readability-identifier-naming)
