# Finds nvcc, cuDNN and NCCL, and sets TRAINER_CUDA_FOUND. If that is on, it also defines TRAINER_CUDA_VERSIONS,
# trainer_cudnn, NCCL::nccl and trainer_cuda_headers. CUDNN_ROOT and NCCL_ROOT name folders with include/ and lib/,
# such as those of the Python packages that come with PyTorch.

set(TRAINER_CUDA AUTO CACHE STRING "Build the CUDA back end: AUTO, ON (fail if anything is missing) or OFF")
set_property(CACHE TRAINER_CUDA PROPERTY STRINGS AUTO ON OFF)
option(TRAINER_CUDA_ALL_ARCHITECTURES "Compile for every supported GPU; OFF compiles for this machine's, and PTX" ON)
set(TRAINER_CUDA_FOUND OFF)
if(NOT TRAINER_CUDA)
  message(STATUS "CUDA back end: not built, since TRAINER_CUDA is ${TRAINER_CUDA}")
  return()
endif()

include(${CMAKE_CURRENT_LIST_DIR}/CudaArchitectures.cmake)
set(cuda_missing "")

# nvcc accepts only some versions of GCC. The kernels take plain data, so their compiler may differ from the rest's.
set(cuda_architectures_given "${CMAKE_CUDA_ARCHITECTURES}$ENV{CUDAARCHS}")
if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  find_program(TRAINER_NVCC nvcc HINTS ${CUDAToolkit_ROOT} ENV CUDAToolkit_ROOT ENV CUDA_HOME ENV CUDA_PATH
    PATHS /usr/local/cuda PATH_SUFFIXES bin)
  set(nvcc ${TRAINER_NVCC})
elseif(CMAKE_CUDA_COMPILER)
  set(nvcc ${CMAKE_CUDA_COMPILER})
else()
  set(nvcc $ENV{CUDACXX})
endif()
if(NOT nvcc)
  list(APPEND cuda_missing "nvcc (load a CUDA module, or set CUDACXX)")
elseif(NOT TRAINER_NVCC_WORKS)
  set(probe ${PROJECT_BINARY_DIR}/CMakeFiles/probe.cu)
  file(WRITE ${probe} "#include <string>\n__global__ void probe() {}\n")
  find_program(TRAINER_PATH_GXX g++)
  foreach(host IN ITEMS ${CMAKE_CUDA_HOST_COMPILER} $ENV{CUDAHOSTCXX} ${CMAKE_CXX_COMPILER} ${TRAINER_PATH_GXX}
                        /usr/bin/g++)
    execute_process(COMMAND ${nvcc} -ccbin ${host} -std=c++17 -c ${probe} -o ${probe}.o
      RESULT_VARIABLE status OUTPUT_QUIET ERROR_VARIABLE nvcc_error)
    if(status EQUAL 0)
      set(CMAKE_CUDA_COMPILER ${nvcc} CACHE FILEPATH "nvcc")
      set(CMAKE_CUDA_HOST_COMPILER ${host} CACHE FILEPATH "The C++ compiler that nvcc uses" FORCE)
      set(TRAINER_NVCC_WORKS ON CACHE INTERNAL "")
      break()
    endif()
  endforeach()
  if(NOT TRAINER_NVCC_WORKS)
    string(REGEX MATCH "[^\n;]*(error|fatal)[^\n;]*" nvcc_error "${nvcc_error}")
    list(APPEND cuda_missing "a GCC that ${nvcc} accepts (load an older one, or set CUDAHOSTCXX: ${nvcc_error})")
  endif()
endif()

if(TRAINER_NVCC_WORKS)
  if(NOT cuda_architectures_given)
    choose_cuda_architectures(${nvcc} architectures)
    set(CMAKE_CUDA_ARCHITECTURES ${architectures} CACHE STRING "The GPUs to compile for")
  endif()
  enable_language(CUDA)
  find_package(CUDAToolkit QUIET)
  find_path(NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ENV NVTX_ROOT
    PATH_SUFFIXES include)
  # NVIDIA's HPC SDK, which Crays have, keeps cuBLAS apart from the compiler.
  set(cublas_roots ${CUDAToolkit_LIBRARY_ROOT}/../../math_libs/${CUDAToolkit_VERSION_MAJOR}.${CUDAToolkit_VERSION_MINOR}
    $ENV{CUBLAS_ROOT} ${CUBLAS_ROOT})
  find_path(CUBLAS_INCLUDE_DIR cublasLt.h HINTS ${CUDAToolkit_INCLUDE_DIRS} ${cublas_roots} ENV CPATH
    PATH_SUFFIXES include)
  if(NOT TARGET CUDA::cudart_static OR CUDAToolkit_VERSION VERSION_LESS 11.8 OR NOT NVTX_INCLUDE_DIR
     OR NOT CUBLAS_INCLUDE_DIR)
    list(APPEND cuda_missing "a whole CUDA toolkit of 11.8 or newer, with its static runtime, cuBLAS and NVTX")
  endif()
endif()

# find_nvidia_library(NAME HEADER MIN_VERSION) defines NAME::name, or adds to cuda_missing.
function(find_nvidia_library name header min_version)
  string(TOLOWER ${name} library)
  set(roots ${${name}_ROOT} $ENV{${name}_ROOT} $ENV{${name}_HOME} $ENV{${name}_PATH})
  find_path(${name}_INCLUDE_DIR ${header} HINTS ${roots} PATH_SUFFIXES include NO_DEFAULT_PATH)
  find_path(${name}_INCLUDE_DIR ${header} HINTS ${CUDAToolkit_INCLUDE_DIRS} ENV CPATH)
  set(version 0)
  if(${name}_INCLUDE_DIR)
    file(STRINGS ${${name}_INCLUDE_DIR}/${header} lines REGEX "^#define ${name}_(MAJOR|MINOR) ")
    string(REGEX MATCHALL "[0-9]+" numbers "${lines}")
    list(JOIN numbers . version)
    list(GET numbers 0 major)
    # The versioned name ties the library to the header, and is the only name that Python's packages have.
    find_library(${name}_LIBRARY lib${library}.so.${major} HINTS ${${name}_INCLUDE_DIR}/..
      PATH_SUFFIXES lib lib64 NO_DEFAULT_PATH)
    find_library(${name}_LIBRARY lib${library}.so.${major} HINTS ENV LD_LIBRARY_PATH)
  endif()
  if(version VERSION_LESS min_version OR NOT ${name}_LIBRARY)
    unset(${name}_INCLUDE_DIR CACHE)
    unset(${name}_LIBRARY CACHE)
    set(cuda_missing ${cuda_missing} "lib${library} ${min_version} or newer (set ${name}_ROOT)" PARENT_SCOPE)
    return()
  endif()
  add_library(${name}::${library} SHARED IMPORTED)
  set_target_properties(${name}::${library} PROPERTIES IMPORTED_LOCATION ${${name}_LIBRARY})
  set(${name}_VERSION ${version} PARENT_SCOPE)
endfunction()

find_nvidia_library(CUDNN cudnn_version.h 8.9)
find_nvidia_library(NCCL nccl.h 2.13)

if(cuda_missing)
  list(JOIN cuda_missing "; " cuda_missing)
  if(NOT TRAINER_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "TRAINER_CUDA is ${TRAINER_CUDA}, but the CUDA back end lacks ${cuda_missing}")
  endif()
  message(NOTICE "CUDA back end: not built, for lack of ${cuda_missing}")
  return()
endif()

add_library(trainer_cuda_headers INTERFACE)
target_include_directories(trainer_cuda_headers SYSTEM INTERFACE
  ${CUDNN_INCLUDE_DIR} ${NCCL_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS} ${CUBLAS_INCLUDE_DIR} ${NVTX_INCLUDE_DIR})
target_link_libraries(trainer_cuda_headers INTERFACE ${CMAKE_DL_LIBS})

# cuDNN opens cuBLASLt and NVRTC with dlopen, which ignores our RUNPATH. Linking them loads them beforehand, and
# Muon calls cuBLASLt too. Python's packages keep them in folders beside cuDNN's.
add_library(trainer_cudnn INTERFACE)
target_link_libraries(trainer_cudnn INTERFACE CUDNN::cudnn)
cmake_path(GET CUDNN_LIBRARY PARENT_PATH cudnn_folder)
foreach(library IN ITEMS cublasLt nvrtc)
  find_library(TRAINER_${library}_LIBRARY lib${library}.so.${CUDAToolkit_VERSION_MAJOR}
    HINTS ${cudnn_folder} ${cudnn_folder}/../../cu${CUDAToolkit_VERSION_MAJOR}/lib ${cudnn_folder}/../../cublas/lib
          ${cudnn_folder}/../../cuda_nvrtc/lib ${CUDAToolkit_LIBRARY_DIR} ${CUBLAS_INCLUDE_DIR}/../lib
          ENV LD_LIBRARY_PATH)
  if(TRAINER_${library}_LIBRARY)
    target_link_libraries(trainer_cudnn INTERFACE ${TRAINER_${library}_LIBRARY})
  endif()
endforeach()
target_link_options(trainer_cudnn INTERFACE LINKER:--no-as-needed)

set(TRAINER_CUDA_FOUND ON)
list(JOIN CMAKE_CUDA_ARCHITECTURES " " architectures)
set(TRAINER_CUDA_VERSIONS
  "CUDA ${CUDAToolkit_VERSION}, cuDNN ${CUDNN_VERSION}, NCCL ${NCCL_VERSION}, for ${architectures}")
message(STATUS "CUDA back end: ${TRAINER_CUDA_VERSIONS}")
