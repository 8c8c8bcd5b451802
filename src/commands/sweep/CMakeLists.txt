trainer_library(sweep
  SOURCES options.cpp plan.cpp results_folder.cpp run_points.cpp site.cpp submit.cpp subprocess.cpp sweep.cpp
  PUBLIC trainer_config trainer_support
  PRIVATE trainer_launch nlohmann_json::nlohmann_json)
