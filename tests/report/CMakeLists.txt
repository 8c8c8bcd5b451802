trainer_test(report
  SOURCES arithmetic_test.cpp record_test.cpp
  LIBRARIES trainer_report)
