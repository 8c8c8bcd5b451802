find_package(benchmark CONFIG REQUIRED)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/benchmarks)

# trainer_benchmark(NAME LIBRARY...) makes NAME_benchmark from NAME.cpp.
function(trainer_benchmark name)
  add_executable(${name}_benchmark ${name}.cpp)
  target_link_libraries(${name}_benchmark PRIVATE ${ARGN} benchmark::benchmark)
endfunction()

trainer_benchmark(loader trainer_data)
trainer_benchmark(startup trainer_data)
trainer_benchmark(layers trainer_cpu fmt::fmt)
include(gpu/programs.cmake)
trainer_benchmark(optimizer trainer_cpu)
trainer_benchmark(real_images trainer_cpu trainer_data)
