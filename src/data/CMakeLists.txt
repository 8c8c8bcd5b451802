trainer_library(data
  SOURCES dataset.cpp file_survey.cpp holdout.cpp image_order.cpp image_sample.cpp loader.cpp pack.cpp random_loader.cpp
          overlap.cpp sample_reader.cpp split_checks.cpp staging.cpp transform.cpp trivial_augment.cpp
          images/decode.cpp images/image_header.cpp images/jpeg.cpp images/pixel_editor.cpp images/shrink.cpp
          storage/annotations.cpp storage/class_names.cpp storage/csv_reader.cpp storage/file_names.cpp
          storage/folders.cpp storage/image_files.cpp storage/index.cpp storage/label_values.cpp
          storage/pack_format.cpp storage/read_ahead.cpp storage/tree.cpp
          archives/archive_source.cpp archives/archive_tree.cpp archives/archive_walk.cpp
          archives/labelled_images.cpp archives/parquet_source.cpp archives/shard_names.cpp archives/source_files.cpp
  PUBLIC trainer_model trainer_support
  PRIVATE trainer_archive JPEG::JPEG OpenMP::OpenMP_CXX ${UTF8PROC_LIBRARY} ${CMAKE_DL_LIBS})
target_include_directories(trainer_data SYSTEM PRIVATE ${UTF8PROC_INCLUDE_DIR})
trainer_optional(data TRAINER_CODECS images/no_codecs.cpp
  SOURCES images/bitmaps.cpp images/codecs.cpp images/png.cpp images/tiff.cpp
  LIBRARIES GIF::GIF PNG::PNG TIFF::TIFF WebP::demux)

if(Parquet_FOUND)
  add_library(trainer_parquet MODULE archives/parquet_library.cpp)
  target_include_directories(trainer_parquet PRIVATE ${TRAINER_SOURCES})
  target_link_libraries(trainer_parquet PRIVATE Parquet::parquet_shared nlohmann_json::nlohmann_json)
  set_target_properties(trainer_parquet PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
endif()
