foreach(program check step)
  add_executable(gpu_${program} ${CMAKE_CURRENT_LIST_DIR}/${program}.cpp)
  target_link_libraries(gpu_${program} PRIVATE trainer_gpu)
endforeach()
