# The commit is looked up on every build, so that a record names the commit that was compiled, not the one configured.
set(commit_header ${CMAKE_CURRENT_BINARY_DIR}/generated/commit.hpp)
add_custom_target(trainer_commit
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DOUTPUT=${commit_header}
          -P ${PROJECT_SOURCE_DIR}/cmake/WriteCommit.cmake
  BYPRODUCTS ${commit_header}
  COMMENT "Reading the commit"
  VERBATIM)

trainer_library(telemetry
  SOURCES advice.cpp energy.cpp energy_counters.cpp job_layout.cpp mlperf_log.cpp provenance.cpp read_tally.cpp
          record.cpp record_file.cpp recorder.cpp run_status.cpp tensorboard.cpp timeline.cpp
  PUBLIC trainer_comm trainer_options trainer_support
  PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
add_dependencies(trainer_telemetry trainer_commit)
target_include_directories(trainer_telemetry PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
set_source_files_properties(provenance.cpp PROPERTIES COMPILE_DEFINITIONS
  "TRAINER_VERSION=\"${PROJECT_VERSION}\";TRAINER_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\"")
# It changes with every commit, and the other files need not be compiled again for that.
set_source_files_properties(provenance.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
