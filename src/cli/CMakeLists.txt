add_executable(trainer bench.cpp commands.cpp flags.cpp main.cpp shared_flags.cpp train.cpp)
target_link_libraries(trainer PRIVATE trainer_train CLI11::CLI11)
