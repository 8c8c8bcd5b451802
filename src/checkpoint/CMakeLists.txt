trainer_library(checkpoint
  SOURCES best_weights.cpp checkpoint.cpp checkpoint_names.cpp checkpoint_store.cpp run_lock.cpp script_checkpoint.cpp
  PUBLIC trainer_launch trainer_record trainer_weights)
