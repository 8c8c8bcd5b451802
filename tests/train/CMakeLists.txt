trainer_test(train SOURCES options_test.cpp replan_test.cpp step_test.cpp time_left_test.cpp LIBRARIES trainer_commands)
