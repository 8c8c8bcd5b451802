trainer_library(measure
  SOURCES advice.cpp energy.cpp energy_counters.cpp job_layout.cpp record_file.cpp recorder.cpp timeline.cpp
  PUBLIC trainer_comm trainer_record trainer_version
  PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(trainer_measure PRIVATE
  "TRAINER_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\"")
