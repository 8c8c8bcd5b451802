find_package(GTest CONFIG REQUIRED)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
# Tests spend their time in the libraries, so optimising them only slows the build.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O1>)

# trainer_test(NAME SOURCES file... LIBRARIES target...) makes the GoogleTest program NAME_test, which may skip
# and disable nothing.
function(trainer_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name}_test ${arg_SOURCES})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_test PRIVATE ${arg_LIBRARIES} GTest::gmock_main)
  add_test(NAME ${name} COMMAND ${name}_test)
  set_tests_properties(${name} PROPERTIES TIMEOUT 900
    FAIL_REGULAR_EXPRESSION "\\[  SKIPPED \\];YOU HAVE [0-9]+ DISABLED TEST")
endfunction()

# trainer_preload(NAME SOURCE LIBRARY...) makes libNAME.so, which a Python test preloads into the trainer.
function(trainer_preload name source)
  add_library(${name} MODULE ${source})
  target_link_libraries(${name} PRIVATE ${ARGN} ${CMAKE_DL_LIBS})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endfunction()

# The folders mirror those of src/. Quick tests share one program, since each program costs a link and GoogleTest's headers.
trainer_test(unit
  SOURCES support/duration_test.cpp support/files_test.cpp support/json_test.cpp support/text_file_test.cpp
          model/resnet_test.cpp launch/cores_test.cpp launch/memory_limit_test.cpp config/run_spec_test.cpp
          launch/network_ports_test.cpp tools/doctor/nccl_transport_test.cpp
          record/record_test.cpp backend/arena_plan_test.cpp backend/cpu/cpu_plan_test.cpp
          backend/cpu/inner_product_test.cpp backend/cpu/muon_layout_test.cpp comm/buckets_test.cpp comm/plan_test.cpp
          weights/class_list_test.cpp weights/weights_file_test.cpp
          weights/safetensors_test.cpp checkpoint/checkpoint_names_test.cpp report/arithmetic_test.cpp
          report/run_test.cpp measure/advice_test.cpp engine/memory_plan_test.cpp engine/step_test.cpp train/replan_test.cpp
          train/resume_test.cpp train/schedule_test.cpp train/time_left_test.cpp tools/doctor/binding_test.cpp
          tools/accept/checks_test.cpp tools/screen/verdicts_test.cpp tools/supervise/recovery_test.cpp
          cli/options_test.cpp
  LIBRARIES trainer_cli trainer_cpu trainer_report)
target_compile_definitions(unit_test PRIVATE FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")
trainer_test(allocation SOURCES backend/cpu/allocation_test.cpp LIBRARIES trainer_cpu trainer_data)
if(TRAINER_BENCHMARKS)
  trainer_test(traffic SOURCES backend/cpu/traffic_test.cpp LIBRARIES traffic_count trainer_cpu_plans)
endif()
add_subdirectory(backend/conformance)
add_subdirectory(backend/cuda)
add_subdirectory(data)
add_subdirectory(fuzz)

# The Python tests run these.
add_executable(dump_forward backend/cpu/dump_forward.cpp)
target_link_libraries(dump_forward PRIVATE trainer_cpu trainer_data trainer_weights)
add_executable(page_domains backend/cpu/page_domains.cpp)
add_executable(exchange_test comm/exchange_test.cpp)
target_link_libraries(exchange_test PRIVATE trainer_comm trainer_gpu GTest::gtest)
trainer_preload(faulty_network comm/faulty_network.cpp MPI::MPI_CXX)
trainer_preload(faulty_node tools/screen/faulty_node.cpp MPI::MPI_CXX)
trainer_preload(slow_file_system data/slow_file_system.cpp)
if(PMIx_FOUND)
  trainer_preload(slow_fence launch/slow_fence.cpp PMIx::PMIx)
endif()

# What a build without MPI, oneDNN, the codecs and libarchive has instead. It is listed here so that clang-tidy can read it.
set(stand_ins backend/cpu/no_onednn.cpp comm/no_mpi.cpp data/images/no_codecs.cpp
              launch/no_hwloc.cpp launch/no_mpi.cpp launch/no_pmix.cpp support/no_archive_reader.cpp)
list(TRANSFORM stand_ins PREPEND ${TRAINER_SOURCES}/)
add_library(stand_ins OBJECT EXCLUDE_FROM_ALL ${stand_ins})
target_link_libraries(stand_ins PRIVATE trainer_support)
