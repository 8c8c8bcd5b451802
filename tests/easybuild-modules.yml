# These stand in for the modules that the easyconfig depends on, in their versions where conda-forge has those.
# EasyBuild would take days to compile the toolchain.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gcc=13
  - gxx=13
  - gfortran=13
  - binutils
  - openmpi=5.0.3
  - cmake=3.29
  - ninja
  - cli11=2.5
  - fmt=11.0
  - libhwy=1.2
  - nlohmann_json=3.11
  - tomlplusplus
  - xxhash=0.8
  - onednn=3.13=omp*
  - libtiff=4.6
  - libwebp-base=1.4
  - giflib=5.2
  - libarchive
  - libjpeg-turbo
  - libpng
  - zlib
  - libutf8proc
