trainer_library(screen
  SOURCES screen/coordinator.cpp screen/host_list.cpp screen/link_test.cpp screen/links.cpp screen/memory_test.cpp
          screen/rank_result.cpp screen/screen.cpp screen/screen_record.cpp screen/solo_run.cpp screen/table.cpp screen/verdicts.cpp
  PUBLIC trainer_train
  PRIVATE OpenMP::OpenMP_CXX)

trainer_library(supervise
  SOURCES supervise/allocation.cpp supervise/job_step.cpp supervise/recovery.cpp supervise/screening.cpp
          supervise/supervise.cpp supervise/training.cpp accept/accept.cpp accept/checks.cpp
  PUBLIC trainer_screen)

trainer_library(sweep
  SOURCES sweep/options.cpp sweep/plan.cpp sweep/results_folder.cpp sweep/run_points.cpp sweep/site.cpp
          sweep/submit.cpp sweep/sweep.cpp
  PUBLIC trainer_config trainer_launch trainer_record)

trainer_library(tools
  SOURCES allreduce.cpp bench.cpp export.cpp network_timings.cpp pack.cpp status.cpp io.cpp
          inference/confusion_matrix.cpp inference/features.cpp inference/inference.cpp inference/mistakes.cpp
          inference/predictions.cpp inference/table_output.cpp
          doctor/backends.cpp doctor/binding.cpp doctor/checklist.cpp doctor/checks.cpp doctor/network.cpp
          doctor/nccl_transport.cpp doctor/tcp_counters.cpp
  PUBLIC trainer_supervise trainer_sweep
  PRIVATE trainer_conformance trainer_cpu)
set_target_properties(trainer_tools PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
