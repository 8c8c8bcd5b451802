trainer_library(train
  SOURCES epoch_loop.cpp messages.cpp resume.cpp schedule.cpp session.cpp startup.cpp time_left.cpp
          training.cpp validation.cpp observers/console.cpp observers/mlperf_log.cpp observers/tensorboard.cpp
  PUBLIC trainer_checkpoint trainer_engine)
