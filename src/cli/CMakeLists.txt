add_executable(trainer allreduce.cpp bench.cpp commands.cpp communication_flags.cpp config_file.cpp doctor.cpp
                       eval.cpp flags.cpp main.cpp pack.cpp recipe_flags.cpp shared_flags.cpp train.cpp)
target_link_libraries(trainer PRIVATE trainer_doctor trainer_train CLI11::CLI11)
