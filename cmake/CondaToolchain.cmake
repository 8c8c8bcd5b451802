# The presets use the compiler that run.sh installs into .deps/. Its name depends on the processor.
cmake_path(SET CMAKE_CXX_COMPILER NORMALIZE
  ${CMAKE_CURRENT_LIST_DIR}/../.deps/bin/${CMAKE_HOST_SYSTEM_PROCESSOR}-conda-linux-gnu-g++)
if(NOT EXISTS ${CMAKE_CXX_COMPILER})
  message(FATAL_ERROR "There is no ${CMAKE_CXX_COMPILER}; run ./run.sh --build-only once to install it")
endif()
