trainer_test(train SOURCES options_test.cpp replan_test.cpp step_test.cpp LIBRARIES trainer_commands)
