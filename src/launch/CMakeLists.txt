trainer_library(launch
  SOURCES cores.cpp launcher.cpp memory_limit.cpp signals.cpp slurm.cpp world.cpp
  PUBLIC trainer_support
  PRIVATE OpenMP::OpenMP_CXX)
if(TRAINER_MPI)
  target_sources(trainer_launch PRIVATE mpi_runtime.cpp)
  target_link_libraries(trainer_launch PRIVATE MPI::MPI_CXX)
else()
  target_sources(trainer_launch PRIVATE no_mpi.cpp)
endif()
if(PMIx_FOUND)
  target_sources(trainer_launch PRIVATE pmix.cpp)
  target_link_libraries(trainer_launch PRIVATE PMIx::PMIx)
else()
  target_sources(trainer_launch PRIVATE no_pmix.cpp)
endif()
