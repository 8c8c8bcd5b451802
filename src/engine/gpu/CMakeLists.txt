# The program and the library hand each other the classes of these headers, so a digest of them is their version.
file(GLOB interface gpu.hpp ${TRAINER_SOURCES}/backend/*.hpp ${TRAINER_SOURCES}/backend/cuda/options.hpp
     ${TRAINER_SOURCES}/comm/fabric.hpp ${TRAINER_SOURCES}/comm/nccl/group.hpp ${TRAINER_SOURCES}/model/*.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${interface})
set(digest "")
foreach(header IN LISTS interface)
  file(READ ${header} text)
  string(MD5 digest "${digest}${text}")
endforeach()
set_property(SOURCE library.cpp load.cpp APPEND PROPERTY COMPILE_DEFINITIONS "TRAINER_GPU_INTERFACE=\"${digest}\"")

trainer_library(gpu SOURCES checks.cpp load.cpp PUBLIC trainer_conformance PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(trainer_gpu PROPERTIES CXX_STANDARD 17)
set_property(SOURCE load.cpp APPEND PROPERTY COMPILE_DEFINITIONS "TRAINER_CUDA_VERSIONS=\"${TRAINER_CUDA_VERSIONS}\"")
if(NOT TRAINER_CUDA_FOUND)
  return()
endif()

# The host's code is compiled once, against the headers alone. What it is linked with decides where it runs.
add_library(trainer_cuda_host OBJECT library.cpp)
target_link_libraries(trainer_cuda_host PUBLIC trainer_backend trainer_cuda_headers Threads::Threads)
set_target_properties(trainer_cuda_host PROPERTIES CXX_STANDARD 17)
add_subdirectory(../../backend/cuda cuda)
add_subdirectory(../../comm/nccl nccl)

# trainer_gpu_module(NAME TARGET...) makes libNAME.so from the host's code and the targets.
function(trainer_gpu_module name)
  add_library(${name} MODULE)
  target_link_libraries(${name} PRIVATE trainer_cuda_host ${ARGN})
  target_link_options(${name} PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map LINKER:--no-undefined)
endfunction()

trainer_gpu_module(trainer_cuda trainer_cuda_kernels CUDA::cudart_static trainer_cudnn NCCL::nccl)
set_target_properties(trainer_cuda PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib
  INSTALL_RPATH_USE_LINK_PATH ON
  BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS trainer_cuda LIBRARY DESTINATION lib)
