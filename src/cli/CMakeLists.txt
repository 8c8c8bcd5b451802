add_executable(trainer bench.cpp commands.cpp communication_flags.cpp doctor.cpp flags.cpp main.cpp pack.cpp shared_flags.cpp train.cpp)
target_link_libraries(trainer PRIVATE trainer_doctor trainer_train CLI11::CLI11)
