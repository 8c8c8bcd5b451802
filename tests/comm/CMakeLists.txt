trainer_test(comm SOURCES plan_test.cpp LIBRARIES trainer_exchange)

# tests/integration/distributed/test_reductions.py starts it under mpirun.
add_executable(exchange_test exchange_test.cpp)
target_link_libraries(exchange_test PRIVATE trainer_comm trainer_gpu GTest::gtest)
