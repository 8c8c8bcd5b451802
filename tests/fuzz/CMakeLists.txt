# The parsers are compiled again here, with the sanitizers, and without the rest of their libraries.
set(parsers data/images/image_header.cpp data/storage/annotations.cpp data/storage/index.cpp
            data/storage/pack_format.cpp
            report/records/curve_options.cpp report/records/json_fields.cpp report/records/run.cpp
            report/records/text.cpp support/checksum.cpp support/duration.cpp support/environment.cpp
            support/files.cpp support/text_file.cpp checkpoint/safetensors.cpp)
list(TRANSFORM parsers PREPEND ${PROJECT_SOURCE_DIR}/src/)
set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)

add_executable(fuzz_test driver.cpp data_targets.cpp record_targets.cpp safetensors_targets.cpp ${parsers})
target_include_directories(fuzz_test PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(fuzz_test SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_compile_options(fuzz_test PRIVATE -O0 -g1 ${sanitizers})
target_compile_definitions(fuzz_test PRIVATE _GLIBCXX_ASSERTIONS)
target_link_libraries(fuzz_test PRIVATE trainer_options fmt::fmt Iconv::Iconv nlohmann_json::nlohmann_json)
target_link_options(fuzz_test PRIVATE ${sanitizers})
add_test(NAME fuzz COMMAND fuzz_test)
set_tests_properties(fuzz PROPERTIES TIMEOUT 300)
