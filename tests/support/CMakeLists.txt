trainer_test(support SOURCES text_file_test.cpp LIBRARIES trainer_support)
