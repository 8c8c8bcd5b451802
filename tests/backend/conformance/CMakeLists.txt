trainer_test(conformance_suite SOURCES suite_test.cpp LIBRARIES trainer_conformance)
if(TARGET trainer_cpu)
  trainer_test(conformance_cpu SOURCES cpu_test.cpp LIBRARIES trainer_conformance trainer_cpu)
  foreach(instruction_set SSE41 AVX2 AVX512_CORE)
    add_test(NAME conformance_cpu_${instruction_set} COMMAND conformance_cpu_test
             --gtest_filter=Kernels.*:*/Blocks.*:*Refused)
    set_tests_properties(conformance_cpu_${instruction_set} PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=${instruction_set})
  endforeach()
endif()
