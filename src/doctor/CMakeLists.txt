trainer_library(binding SOURCES binding.cpp PUBLIC trainer_launch)

trainer_library(doctor
  SOURCES allreduce.cpp allreduce_bench.cpp backends.cpp checklist.cpp doctor.cpp tcp_traffic.cpp
  PUBLIC trainer_train
  PRIVATE trainer_binding trainer_conformance trainer_cpu)
