trainer_library(data
  SOURCES dataset.cpp loader.cpp pack.cpp random_loader.cpp sample_reader.cpp staging.cpp transform.cpp
          images/image_header.cpp
          storage/annotations.cpp storage/image_files.cpp storage/index.cpp storage/pack_format.cpp
          storage/read_ahead.cpp storage/tree.cpp
  PUBLIC trainer_model trainer_support
  PRIVATE OpenMP::OpenMP_CXX)
if(TRAINER_OPENCV)
  target_sources(trainer_data PRIVATE images/decode_opencv.cpp)
  target_link_libraries(trainer_data PRIVATE opencv_core opencv_imgcodecs opencv_imgproc)
else()
  target_sources(trainer_data PRIVATE images/decode_turbojpeg.cpp)
  target_include_directories(trainer_data SYSTEM PRIVATE ${TURBOJPEG_INCLUDE_DIR})
  target_link_libraries(trainer_data PRIVATE ${TURBOJPEG_LIBRARY})
endif()
