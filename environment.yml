# What run.sh and test.sh install into .deps/.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_linux-64=14
  - cmake
  - ninja
  - onednn=3.13*=omp*
  # The last Open MPI package that ships pmix.h.
  - openmpi=5.0.5
  - libopencv=4.*=headless*
  # For OpenCV, which only links it. OpenBLAS would start a thread, and map 128 MB, for each core.
  - libblas=*=*netlib
  - libhwy
  - cli11
  - fmt
  - nlohmann_json
  - tomlplusplus
  - xxhash
  - benchmark
  - gtest
