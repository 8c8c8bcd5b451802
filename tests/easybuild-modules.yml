# These stand in for the modules that the easyconfig depends on, in their versions where conda-forge has those.
# EasyBuild would take days to compile the toolchain and OpenCV.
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
  - libopencv=4.11=headless*
  - libblas=*=*netlib
  - libarchive
  - libjpeg-turbo
  - libpng
  - zlib
  - libutf8proc
