add_subdirectory(doctor)
add_subdirectory(sweep)

trainer_library(commands
  SOURCES allreduce.cpp bench.cpp commands.cpp config_parser.cpp doctor.cpp eval.cpp pack.cpp train.cpp
  PUBLIC trainer_config trainer_train
  PRIVATE trainer_doctor)

add_executable(trainer main.cpp)
target_link_libraries(trainer PRIVATE trainer_commands trainer_sweep)
