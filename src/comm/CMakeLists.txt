trainer_library(comm
  SOURCES buckets.cpp collective.cpp single.cpp mpi/communicator.cpp mpi/progress_thread.cpp mpi/roll_call.cpp
  PUBLIC trainer_launch trainer_model
  PRIVATE MPI::MPI_CXX)
