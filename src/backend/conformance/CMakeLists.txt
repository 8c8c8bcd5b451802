trainer_library(conformance
  SOURCES cases.cpp checker.cpp conformance.cpp random_batch.cpp reference.cpp reference_input.cpp reference_update.cpp
          simulated_peer.cpp
  PUBLIC trainer_backend)
set_target_properties(trainer_conformance PROPERTIES CXX_STANDARD 17)
