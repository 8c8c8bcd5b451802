trainer_library(launch
  SOURCES cores.cpp slurm.cpp memory_limit.cpp signals.cpp world.cpp
  PUBLIC trainer_support
  PRIVATE MPI::MPI_CXX OpenMP::OpenMP_CXX)
if(PMIx_FOUND)
  target_sources(trainer_launch PRIVATE pmix.cpp)
  target_link_libraries(trainer_launch PRIVATE PMIx::PMIx)
else()
  target_sources(trainer_launch PRIVATE no_pmix.cpp)
endif()
