trainer_library(telemetry
  SOURCES advice.cpp energy.cpp energy_counters.cpp job_layout.cpp mlperf_log.cpp provenance.cpp read_tally.cpp
          record.cpp record_file.cpp recorder.cpp run_status.cpp tensorboard.cpp timeline.cpp
  PUBLIC trainer_comm trainer_options trainer_support trainer_version
  PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_compile_definitions(trainer_telemetry PRIVATE
  "TRAINER_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\"")
