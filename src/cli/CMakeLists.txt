add_executable(trainer allreduce.cpp bench.cpp commands.cpp communication_flags.cpp config_file.cpp doctor.cpp
                       eval.cpp flags.cpp horovod_variables.cpp main.cpp pack.cpp recipe_flags.cpp shared_flags.cpp
                       train.cpp)
target_link_libraries(trainer PRIVATE trainer_doctor trainer_train CLI11::CLI11)
# CLI11 is slow to compile, and changes to the other files need not wait for it.
set_source_files_properties(flags.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
