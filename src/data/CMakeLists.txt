trainer_library(data
  SOURCES annotations.cpp dataset.cpp image_header.cpp index.cpp loader.cpp pack.cpp pack_format.cpp
          random_loader.cpp read_ahead.cpp sample_reader.cpp staging.cpp store.cpp transform.cpp tree.cpp
  PUBLIC trainer_model trainer_support
  PRIVATE OpenMP::OpenMP_CXX)
if(TRAINER_OPENCV)
  target_sources(trainer_data PRIVATE decode_opencv.cpp)
  target_link_libraries(trainer_data PRIVATE opencv_core opencv_imgcodecs opencv_imgproc)
else()
  target_sources(trainer_data PRIVATE decode_turbojpeg.cpp)
  target_include_directories(trainer_data SYSTEM PRIVATE ${TURBOJPEG_INCLUDE_DIR})
  target_link_libraries(trainer_data PRIVATE ${TURBOJPEG_LIBRARY})
endif()
