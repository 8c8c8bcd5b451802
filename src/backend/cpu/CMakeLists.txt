if(NOT TRAINER_ONEDNN)
  trainer_library(cpu SOURCES no_onednn.cpp PUBLIC trainer_backend)
  return()
endif()

# A subfolder includes only from those before it: runtime, gemm, stream, conv, layers.
set(plain_sources
  runtime/instruction_set.cpp runtime/processor.cpp runtime/thread_team.cpp runtime/tiling.cpp
  gemm/filter_tiles.cpp gemm/packed_filter.cpp gemm/split_k.cpp
  stream/partial_sums.cpp stream/source_sink.cpp stream/tensor_copy.cpp
  conv/conv_shape.cpp conv/convolution.cpp conv/convolved_input.cpp conv/gemm_data_pass.cpp
  conv/gemm_filter_pass.cpp conv/grouped/layout.cpp conv/grouped/passes.cpp
  conv/gram_pass.cpp conv/onednn_convolution.cpp conv/pointwise_backward_pass.cpp conv/winograd_blocks.cpp
  conv/winograd_data_pass.cpp conv/winograd_filter.cpp conv/winograd_filter_pass.cpp
  layers/activation_layout.cpp layers/activations.cpp layers/average_pool.cpp layers/batch_norm.cpp
  layers/gram_norm.cpp layers/head.cpp layers/layer_fusion.cpp
  layers/max_pool.cpp layers/muon_directions.cpp layers/network_executor.cpp layers/optimizer.cpp
  cpu.cpp cpu_compute.cpp cpu_parameters.cpp)

# Highway compiles each of these once for each instruction set, by including it again.
set(highway_sources
  runtime/matrix_copy.cpp runtime/peak.cpp
  gemm/gemm.cpp gemm/operand_packing.cpp
  stream/fused_input.cpp stream/fused_output.cpp stream/gradient_output.cpp stream/normalized_output.cpp
  conv/image_patches.cpp conv/winograd_transforms.cpp
  layers/max_pool_rows.cpp layers/update_kernels.cpp)

# Highway would include only the first file of CMake's own unity file again, so these get one that it can repeat whole.
if(CMAKE_UNITY_BUILD)
  set(highway_unity ${CMAKE_CURRENT_BINARY_DIR}/highway_unity.cxx)
  list(TRANSFORM highway_sources REPLACE ".+" "#include \"${CMAKE_CURRENT_SOURCE_DIR}/\\0\"" OUTPUT_VARIABLE includes)
  list(JOIN includes "\n" includes)
  configure_file(highway_unity.cxx.in ${highway_unity} @ONLY)
  set_source_files_properties(${highway_unity} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  set(highway_sources ${highway_unity})
endif()

# The plain sources touch tensors and start threads only through the sources that trainer_cpu adds to them, so
# benchmarks/traffic can link them to stand-ins that count a step instead of computing it.
add_library(trainer_cpu_plans OBJECT ${plain_sources})
target_link_libraries(trainer_cpu_plans PUBLIC trainer_backend OpenMP::OpenMP_CXX
                      PRIVATE trainer_launch DNNL::dnnl hwy::hwy)
trainer_library(cpu
  SOURCES runtime/mapped_memory.cpp runtime/parallel_region.cpp cpu_peak.cpp ${highway_sources}
          $<TARGET_OBJECTS:trainer_cpu_plans>
  PUBLIC trainer_backend OpenMP::OpenMP_CXX
  PRIVATE trainer_launch DNNL::dnnl hwy::hwy)
set_target_properties(trainer_cpu trainer_cpu_plans PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
# Taking the version from CMake spares the plain sources <hwy/highway.h>, which is slow to compile.
target_compile_definitions(trainer_cpu_plans PRIVATE TRAINER_HIGHWAY_VERSION="${hwy_VERSION}")
