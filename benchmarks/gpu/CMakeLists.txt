# The CUDA back end alone, for a machine that has nvcc, cuDNN and NCCL and nothing else. run.sh builds and runs it.
cmake_minimum_required(VERSION 3.24)
project(trainer_gpu_alone LANGUAGES CXX)

set(TRAINER_CUDA ON CACHE STRING "There is nothing else to build" FORCE)
include(../../cmake/Toolchain.cmake)
include(../../cmake/Cuda.cmake)
set(CMAKE_CXX_STANDARD 17)
find_package(Threads REQUIRED)

set(sources backend/arena_plan.cpp backend/walker.cpp model/initialize.cpp model/network.cpp model/resnet.cpp)
list(TRANSFORM sources PREPEND ${TRAINER_SOURCES}/)
trainer_library(backend SOURCES ${sources})
add_subdirectory(${TRAINER_SOURCES}/backend/conformance conformance)
add_subdirectory(${TRAINER_SOURCES}/gpu gpu)
include(programs.cmake)
