trainer_library(checkpoint
  SOURCES best_weights.cpp card_metadata.cpp checkpoint.cpp checkpoint_names.cpp checkpoint_store.cpp
          first_weights.cpp pickle.cpp run_lock.cpp safetensors.cpp script_checkpoint.cpp tensor_names.cpp
          torch_file.cpp weights.cpp weights_file.cpp
  PUBLIC trainer_launch trainer_model trainer_options trainer_support
  PRIVATE trainer_archive trainer_data nlohmann_json::nlohmann_json)
