# The parsers are compiled again here, with the sanitizers, and without the rest of their libraries.
set(parsers weights/pickle.cpp weights/safetensors.cpp weights/tensor_names.cpp weights/torch_file.cpp
            weights/saved_settings.cpp
            data/archives/archive_source.cpp data/archives/archive_tree.cpp data/archives/archive_walk.cpp
            data/archives/labelled_images.cpp data/archives/source_files.cpp data/images/image_header.cpp
            data/archives/shard_names.cpp data/storage/csv_reader.cpp data/storage/label_values.cpp
            data/storage/annotations.cpp data/storage/class_names.cpp data/storage/file_names.cpp
            data/storage/folders.cpp data/storage/index.cpp data/storage/pack_format.cpp data/storage/tree.cpp
            record/record.cpp record/record_json.cpp data/images/bitmaps.cpp support/json.cpp
            report/records/run.cpp support/archive_reader.cpp support/checksum.cpp support/duration.cpp
            support/environment.cpp support/files.cpp support/paths.cpp support/progress.cpp support/text.cpp
            support/text_file.cpp)
list(TRANSFORM parsers PREPEND ${PROJECT_SOURCE_DIR}/src/)
set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)

add_executable(fuzz_test driver.cpp archive_targets.cpp data_targets.cpp record_targets.cpp
                         safetensors_targets.cpp torch_targets.cpp ${parsers})
target_include_directories(fuzz_test PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(fuzz_test SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_compile_options(fuzz_test PRIVATE -O0 -g1 ${sanitizers})
target_compile_definitions(fuzz_test PRIVATE _GLIBCXX_ASSERTIONS)
target_link_libraries(fuzz_test PRIVATE trainer_options fmt::fmt Iconv::Iconv nlohmann_json::nlohmann_json
                                        LibArchive::LibArchive ZLIB::ZLIB ${UTF8PROC_LIBRARY})
target_link_options(fuzz_test PRIVATE ${sanitizers})
add_test(NAME fuzz COMMAND fuzz_test)
set_tests_properties(fuzz PROPERTIES TIMEOUT 300)
