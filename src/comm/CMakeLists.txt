# This code is written once for every fabric, and needs no MPI.
trainer_library(exchange
  SOURCES adasum.cpp allreduce.cpp autotune.cpp buckets.cpp exchange.cpp exchange_check.cpp
  PUBLIC trainer_model)

trainer_library(comm
  SOURCES collective.cpp job.cpp shared_node.cpp single.cpp sync/gradient_sync.cpp sync/model_averaging.cpp
  PUBLIC trainer_exchange trainer_launch
  PRIVATE trainer_backend OpenMP::OpenMP_CXX)
trainer_optional(comm TRAINER_MPI no_mpi.cpp
  SOURCES mpi/communicator.cpp mpi/fabric.cpp mpi/kernels.cpp mpi/mailbox.cpp mpi/progress_thread.cpp mpi/heartbeat.cpp
  LIBRARIES hwy::hwy MPI::MPI_CXX)
set_source_files_properties(mpi/kernels.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
