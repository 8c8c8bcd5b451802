trainer_test(binding SOURCES binding_test.cpp LIBRARIES trainer_doctor)
