trainer_library(data
  SOURCES annotations.cpp dataset.cpp decode.cpp image_header.cpp index.cpp loader.cpp pack.cpp
          pack_format.cpp random_loader.cpp sample_reader.cpp staging.cpp store.cpp transform.cpp tree.cpp
  PUBLIC trainer_model trainer_support
  PRIVATE opencv_core opencv_imgcodecs opencv_imgproc OpenMP::OpenMP_CXX)
