trainer_library(weights
  SOURCES card_metadata.cpp first_weights.cpp pickle.cpp safetensors.cpp tensor_names.cpp torch_file.cpp weights.cpp
          weights_file.cpp
  PUBLIC trainer_options
  PRIVATE trainer_archive trainer_data)
