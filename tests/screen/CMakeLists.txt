trainer_test(screen SOURCES verdicts_test.cpp LIBRARIES trainer_screen)

add_library(faulty_node MODULE faulty_node.cpp)
target_link_libraries(faulty_node PRIVATE MPI::MPI_CXX ${CMAKE_DL_LIBS})
set_target_properties(faulty_node PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
