trainer_test(conformance_suite SOURCES suite_test.cpp LIBRARIES trainer_conformance)
if(TARGET trainer_cpu)
  trainer_test(conformance_cpu SOURCES cpu_test.cpp LIBRARIES trainer_conformance trainer_cpu)
endif()
