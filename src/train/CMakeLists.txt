trainer_library(tensor_files
  SOURCES checkpoint.cpp safetensors.cpp weights.cpp weights_file.cpp
  PUBLIC trainer_model trainer_support
  PRIVATE nlohmann_json::nlohmann_json)

trainer_library(train
  SOURCES advice.cpp announce.cpp bench.cpp checkpoint_store.cpp config.cpp device.cpp eval.cpp evaluate.cpp
          first_weights.cpp gpu_choice.cpp introduce.cpp io_threads.cpp job.cpp memory_check.cpp memory_plan.cpp
          predictions.cpp recorder.cpp resume.cpp roster.cpp schedule.cpp session.cpp splits.cpp step.cpp
          train.cpp watchdog.cpp
  PUBLIC trainer_backend trainer_comm trainer_data trainer_gpu trainer_telemetry trainer_tensor_files
  PRIVATE trainer_cpu OpenMP::OpenMP_CXX)
