trainer_test(data SOURCES dataset_test.cpp decode_test.cpp holdout_test.cpp labels_test.cpp loader_test.cpp
                          pack_test.cpp read_ahead_test.cpp resample_test.cpp
             LIBRARIES trainer_data JPEG::JPEG OpenMP::OpenMP_CXX)
target_compile_definitions(data_test PRIVATE FIXTURES="${PROJECT_SOURCE_DIR}/tests/fixtures")

# Shows the Python tests what the loader makes of a split.
add_executable(data_probe probe.cpp)
target_link_libraries(data_probe PRIVATE trainer_data)
