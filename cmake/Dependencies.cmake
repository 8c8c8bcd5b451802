find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(CLI11 2 CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(nlohmann_json 3.10 CONFIG REQUIRED)
find_package(tomlplusplus 3 CONFIG REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_package(JPEG REQUIRED)
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)

# Where GNU libiconv is installed, as in a conda environment, its iconv.h hides the C library's and needs libiconv.
find_library(TRAINER_GNU_ICONV iconv)
if(TRAINER_GNU_ICONV)
  set(Iconv_IS_BUILT_IN OFF)
endif()
find_package(Iconv REQUIRED)

if(TRAINER_OPENCV)
  find_package(OpenCV 4 CONFIG REQUIRED COMPONENTS core imgproc imgcodecs)
  find_package(PNG 1.6 REQUIRED)
endif()

if(TRAINER_ARCHIVES)
  find_package(LibArchive 3.3 REQUIRED)
endif()

if(TRAINER_PARQUET STREQUAL "AUTO")
  find_package(Parquet CONFIG QUIET)
elseif(TRAINER_PARQUET)
  find_package(Parquet CONFIG REQUIRED)
endif()

if(TRAINER_ONEDNN)
  find_package(dnnl 3 CONFIG REQUIRED)
endif()

if(TRAINER_ONEDNN OR TRAINER_MPI)
  find_package(hwy 1.2 CONFIG REQUIRED)
  # Vector code is compiled for these instruction sets. SVE is left out, since its vectors cannot be kept in arrays.
  target_compile_definitions(hwy::hwy INTERFACE
    "HWY_DISABLED_TARGETS=~(HWY_AVX3_ZEN4|HWY_AVX3|HWY_AVX2|HWY_SSE2|HWY_ALL_NEON|HWY_EMU128|HWY_SCALAR)")
endif()

if(TRAINER_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI 3 REQUIRED COMPONENTS CXX)
  find_package(PMIx)
endif()
