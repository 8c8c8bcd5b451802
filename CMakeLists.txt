cmake_minimum_required(VERSION 3.24)
project(trainer VERSION 0.1.0 LANGUAGES CXX)

option(TRAINER_TESTS "Build the tests (needs GoogleTest)" OFF)
option(TRAINER_BENCHMARKS "Build the benchmarks (needs Google Benchmark)" OFF)
option(TRAINER_WERROR "Treat compiler warnings as errors" OFF)

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Toolchain)
include(Dependencies)

add_subdirectory(src)
if(TRAINER_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(TRAINER_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
