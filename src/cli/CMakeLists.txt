trainer_library(cli SOURCES commands.cpp config_parser.cpp output_check.cpp PUBLIC trainer_tools)

add_executable(trainer main.cpp)
target_link_libraries(trainer PRIVATE trainer_cli)

add_subdirectory(manual)
