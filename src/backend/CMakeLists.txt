trainer_library(backend SOURCES arena_plan.cpp muon.cpp walker.cpp PUBLIC trainer_model)
set_target_properties(trainer_backend PROPERTIES CXX_STANDARD 17)

add_subdirectory(conformance)
add_subdirectory(cpu)
