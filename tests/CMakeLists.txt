find_package(GTest CONFIG REQUIRED)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
# Tests spend their time in the libraries, so optimising them only slows the build.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O1>)

# trainer_test(NAME SOURCES file... LIBRARIES target...) makes the GoogleTest program NAME_test, which may skip
# and disable nothing.
function(trainer_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name}_test ${arg_SOURCES})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_test PRIVATE ${arg_LIBRARIES} GTest::gmock_main)
  add_test(NAME ${name} COMMAND ${name}_test)
  set_tests_properties(${name} PROPERTIES TIMEOUT 900
    FAIL_REGULAR_EXPRESSION "\\[  SKIPPED \\];YOU HAVE [0-9]+ DISABLED TEST")
endfunction()

add_subdirectory(support)
add_subdirectory(core)
add_subdirectory(survival)
add_subdirectory(data)
add_subdirectory(comm)
add_subdirectory(conformance)
add_subdirectory(cuda)
add_subdirectory(train)
add_subdirectory(doctor)
add_subdirectory(report)
add_subdirectory(screen)
add_subdirectory(fuzz)

# What a build without MPI, oneDNN, OpenCV and libarchive has instead. It is listed here so that clang-tidy can read it.
set(stand_ins backend/cpu/no_onednn.cpp comm/no_mpi.cpp data/images/no_opencv.cpp
              launch/no_mpi.cpp launch/no_pmix.cpp support/no_archive_reader.cpp)
list(TRANSFORM stand_ins PREPEND ${TRAINER_SOURCES}/)
add_library(stand_ins OBJECT EXCLUDE_FROM_ALL ${stand_ins})
target_link_libraries(stand_ins PRIVATE trainer_support)
