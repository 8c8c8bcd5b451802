# What is written once for every fabric, and needs no MPI.
trainer_library(exchange
  SOURCES adasum.cpp allreduce.cpp autotune.cpp buckets.cpp exchange.cpp
  PUBLIC trainer_model)

trainer_library(comm
  SOURCES averaging.cpp collective.cpp single.cpp timeline.cpp mpi/communicator.cpp mpi/fabric.cpp mpi/kernels.cpp
          mpi/progress_thread.cpp mpi/roll_call.cpp
  PUBLIC trainer_exchange trainer_launch
  PRIVATE hwy::hwy MPI::MPI_CXX nlohmann_json::nlohmann_json)
