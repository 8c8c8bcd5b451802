add_subdirectory(gpu)

trainer_library(runtime
  SOURCES device.cpp gpu_choice.cpp io_threads.cpp job.cpp memory_check.cpp memory_plan.cpp output_check.cpp
          resources.cpp run_plan.cpp splits.cpp watchdog.cpp
  PUBLIC trainer_checkpoint trainer_comm trainer_data trainer_gpu trainer_telemetry
  PRIVATE trainer_cpu OpenMP::OpenMP_CXX)
