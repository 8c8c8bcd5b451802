trainer_library(train
  SOURCES autotuner.cpp epoch_loop.cpp messages.cpp replica.cpp resume.cpp schedule.cpp session.cpp startup.cpp
          step.cpp step_tracer.cpp time_left.cpp training.cpp validation.cpp
  PUBLIC trainer_runtime)
