find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(CLI11 2 CONFIG REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(nlohmann_json 3.10 CONFIG REQUIRED)
find_package(OpenCV 4 CONFIG REQUIRED COMPONENTS core imgproc imgcodecs)
find_package(dnnl 3 CONFIG REQUIRED)
find_package(hwy 1.2 CONFIG REQUIRED)
# The instruction sets that vector code is compiled for. SVE's vectors cannot be kept in arrays.
target_compile_definitions(hwy::hwy INTERFACE
  "HWY_DISABLED_TARGETS=~(HWY_AVX3_ZEN4|HWY_AVX3|HWY_AVX2|HWY_SSE2|HWY_ALL_NEON|HWY_EMU128|HWY_SCALAR)")
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI 3 REQUIRED COMPONENTS CXX)
find_package(PMIx)
