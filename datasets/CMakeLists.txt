add_executable(make-demo-data make_demo_data.cpp)
target_link_libraries(make-demo-data PRIVATE trainer_data)
