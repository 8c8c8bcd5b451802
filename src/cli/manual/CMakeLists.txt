add_executable(make-manual completion_tables.cpp flag_reference.cpp main.cpp man_page.cpp manual.cpp)
target_link_libraries(make-manual PRIVATE trainer_cli trainer_demo_options trainer_report_options)
target_compile_options(make-manual PRIVATE -O0) # It runs once, for a few milliseconds.
target_link_options(make-manual PRIVATE LINKER:--disable-new-dtags) # See cmake/Install.cmake.
set_target_properties(make-manual PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

set(manual ${PROJECT_BINARY_DIR}/manual)
add_custom_command(OUTPUT ${manual}/flags.md
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${manual}
  COMMAND make-manual ${manual}
  DEPENDS make-manual
  COMMENT "Generating the man pages"
  VERBATIM)
add_custom_target(manual_pages ALL DEPENDS ${manual}/flags.md)
