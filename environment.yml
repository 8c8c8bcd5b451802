# run.sh and test.sh install these packages into .deps/.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_linux-64=14
  - cmake
  - ninja
  - onednn=3.13*=omp*
  # This is the last Open MPI package that ships pmix.h.
  - openmpi=5.0.5
  - libhwloc
  - libjpeg-turbo
  - libpng
  - libtiff
  - libwebp-base
  - giflib
  - libarchive
  - zlib
  - libparquet
  - libutf8proc
  - libhwy
  - cli11
  - fmt
  - nlohmann_json
  - tomlplusplus
  - xxhash
  - benchmark
  - gtest
