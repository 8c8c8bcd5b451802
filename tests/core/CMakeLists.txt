trainer_test(core SOURCES cpu_plan_test.cpp plan_test.cpp inner_product_test.cpp muon_layout_test.cpp
  LIBRARIES trainer_train trainer_cpu)
trainer_test(allocation SOURCES allocation_test.cpp LIBRARIES trainer_cpu trainer_data)
if(TRAINER_BENCHMARKS)
  trainer_test(traffic SOURCES traffic_test.cpp LIBRARIES traffic_count trainer_cpu_plans)
endif()

add_executable(dump_forward dump_forward.cpp)
target_link_libraries(dump_forward PRIVATE trainer_cpu trainer_data trainer_checkpoint)

# tests/integration/distributed/test_numa.py runs it in the guest.
add_executable(page_domains page_domains.cpp)
