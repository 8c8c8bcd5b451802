trainer_library(demo_options SOURCES demo_options.cpp PRIVATE trainer_config)
target_include_directories(trainer_demo_options PUBLIC .)

add_executable(make-demo-data make_demo_data.cpp)
target_link_libraries(make-demo-data PRIVATE trainer_data trainer_demo_options)
