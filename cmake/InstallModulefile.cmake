# Install.cmake runs this while installing. It fills in the modulefile.
if(mpi_plugin STREQUAL "auto")
  execute_process(
    COMMAND bash -c [[source "$0" && TRAINER=$1 mpi_plugin]] ${source}/jobscripts/common.sh ${prefix}/bin/trainer
    OUTPUT_VARIABLE mpi_plugin OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endif()
list(TRANSFORM build_modules REPLACE "^(.+)$" "{\\1}")
list(JOIN build_modules " " build_modules)

set(modulefile ${prefix}/share/modulefiles/trainer/${version})
message(STATUS "Installing: ${modulefile}")
configure_file(${source}/modulefiles/trainer.tcl.in ${modulefile} @ONLY)
