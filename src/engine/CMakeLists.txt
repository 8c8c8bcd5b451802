add_subdirectory(gpu)

trainer_library(engine
  SOURCES device.cpp feature_cache.cpp gpu_choice.cpp memory_plan.cpp replica.cpp resident_data.cpp resources.cpp
          run_plan.cpp splits.cpp step.cpp watchdog.cpp
  PUBLIC trainer_data trainer_gpu trainer_measure trainer_weights
  PRIVATE trainer_cpu OpenMP::OpenMP_CXX)
