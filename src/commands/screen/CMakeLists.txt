trainer_library(screen
  SOURCES baseline.cpp conclusion.cpp link_test.cpp links.cpp peers.cpp rank_result.cpp roll_call.cpp screen.cpp
          solo_run.cpp table.cpp verdicts.cpp
  PUBLIC trainer_train
  PRIVATE nlohmann_json::nlohmann_json)
