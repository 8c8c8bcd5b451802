trainer_library(doctor
  SOURCES backends.cpp binding.cpp checklist.cpp checks.cpp network.cpp tcp_traffic.cpp
  PUBLIC trainer_runtime
  PRIVATE trainer_conformance trainer_cpu)
