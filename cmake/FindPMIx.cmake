# Finds the PMIx that the MPI library itself loads, as PMIx::PMIx. Any other copy would be a second client
# in the process, so an MPI without PMIx (Cray's, MPICH) means a build without it.

set(pmix_of_mpi "")
foreach(library IN LISTS MPI_CXX_LIBRARIES)
  execute_process(COMMAND ldd ${library} OUTPUT_VARIABLE loaded ERROR_QUIET)
  if(loaded MATCHES "libpmix\\.so[.0-9]* => (/[^ ]+)")
    file(REAL_PATH ${CMAKE_MATCH_1} pmix_of_mpi)
  endif()
endforeach()

if(pmix_of_mpi)
  set(PMIx_LIBRARY ${pmix_of_mpi} CACHE FILEPATH "The libpmix that MPI loads")
endif()
if(PMIx_LIBRARY)
  cmake_path(GET PMIx_LIBRARY PARENT_PATH pmix_folder)
  find_path(PMIx_INCLUDE_DIR pmix.h HINTS ${pmix_folder}/../include ${pmix_folder}/pmix2/include
            NO_DEFAULT_PATH)
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(PMIx REQUIRED_VARS PMIx_LIBRARY PMIx_INCLUDE_DIR
  REASON_FAILURE_MESSAGE "ranks will be found through MPI instead")
if(PMIx_FOUND)
  add_library(PMIx::PMIx UNKNOWN IMPORTED)
  set_target_properties(PMIx::PMIx PROPERTIES IMPORTED_LOCATION ${PMIx_LIBRARY}
                        INTERFACE_INCLUDE_DIRECTORIES ${PMIx_INCLUDE_DIR})
endif()
