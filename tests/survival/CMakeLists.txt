trainer_test(survival SOURCES limits_test.cpp files_test.cpp LIBRARIES trainer_train)

# Preloaded into one rank by the test of the replica check.
add_library(faulty_network MODULE faulty_network.cpp)
target_link_libraries(faulty_network PRIVATE MPI::MPI_CXX)
set_target_properties(faulty_network PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# Preloaded into one rank by the test of a late start.
if(PMIx_FOUND)
  add_library(slow_fence MODULE slow_fence.cpp)
  target_link_libraries(slow_fence PRIVATE PMIx::PMIx ${CMAKE_DL_LIBS})
  set_target_properties(slow_fence PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endif()
