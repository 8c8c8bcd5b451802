add_subdirectory(doctor)
add_subdirectory(inference)
add_subdirectory(screen)
add_subdirectory(sweep)

trainer_library(commands
  SOURCES allreduce.cpp bench.cpp commands.cpp config_parser.cpp doctor.cpp eval.cpp export.cpp io.cpp pack.cpp
          predict.cpp screen.cpp status.cpp train.cpp
  PUBLIC trainer_config trainer_train
  PRIVATE trainer_doctor trainer_inference trainer_screen trainer_sweep)

add_executable(trainer main.cpp)
target_link_libraries(trainer PRIVATE trainer_commands trainer_sweep)
