trainer_library(weights
  SOURCES card_metadata.cpp class_list.cpp first_weights.cpp foreign_card.cpp integrity.cpp pickle.cpp safetensors.cpp
          saved_settings.cpp tensor_names.cpp torch_file.cpp weights.cpp weights_file.cpp
  PUBLIC trainer_options
  PRIVATE trainer_archive trainer_data)
