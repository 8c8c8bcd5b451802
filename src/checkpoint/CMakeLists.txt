trainer_library(checkpoint
  SOURCES checkpoint.cpp checkpoint_store.cpp first_weights.cpp safetensors.cpp weights.cpp weights_file.cpp
  PUBLIC trainer_launch trainer_model trainer_options trainer_support
  PRIVATE nlohmann_json::nlohmann_json)
