# Writes the checkout's commit into a header, and leaves an up-to-date header untouched.
# Usage: cmake -DSOURCE=checkout -DOUTPUT=header -P WriteCommit.cmake
execute_process(COMMAND git -C ${SOURCE} describe --always --dirty --abbrev=12 --exclude=*
                OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT commit)
  set(commit unknown)
endif()
file(CONFIGURE OUTPUT ${OUTPUT} CONTENT "#define TRAINER_COMMIT \"${commit}\"\n")
