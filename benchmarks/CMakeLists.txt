find_package(benchmark CONFIG REQUIRED)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/benchmarks)

# trainer_benchmark(NAME LIBRARY...) makes NAME_benchmark from NAME.cpp.
function(trainer_benchmark name)
  add_executable(${name}_benchmark ${name}.cpp)
  target_link_libraries(${name}_benchmark PRIVATE ${ARGN} benchmark::benchmark)
endfunction()

trainer_benchmark(loader trainer_data)
trainer_benchmark(startup trainer_data)
trainer_benchmark(real_images trainer_cpu trainer_data)

# The benchmarks of CPU kernels share a main() that selects the instruction set first.
add_library(kernels_main OBJECT kernels/main.cpp)
target_include_directories(kernels_main PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(kernels_main PUBLIC trainer_cpu benchmark::benchmark DNNL::dnnl fmt::fmt hwy::hwy)
add_executable(layers_benchmark kernels/convolution.cpp)
add_executable(optimizer_benchmark kernels/optimizer.cpp)
add_executable(kernels_benchmark kernels/filters.cpp kernels/gemm.cpp kernels/gram_pass.cpp kernels/matrix_copy.cpp
               kernels/max_pool.cpp kernels/peak.cpp kernels/source_sink.cpp kernels/winograd_transforms.cpp)
# Highway includes this file again for each instruction set.
foreach(name layers optimizer kernels)
  target_link_libraries(${name}_benchmark PRIVATE kernels_main)
endforeach()

add_library(traffic_count OBJECT traffic/counter.cpp traffic/stand_ins.cpp traffic/step_count.cpp)
target_include_directories(traffic_count PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(traffic_count PUBLIC trainer_cpu_plans trainer_comm trainer_config)
add_executable(traffic_benchmark traffic/main.cpp)
target_link_libraries(traffic_benchmark PRIVATE traffic_count trainer_cpu_plans fmt::fmt)

include(gpu/programs.cmake)
