# Writes the checkout's commit into a header, and leaves an up-to-date header untouched.
# Usage: cmake -DSOURCE=checkout -DOUTPUT=header -P WriteCommit.cmake

# git archive puts the commit's hash here, as .gitattributes tells it to.
set(archived_commit "$Format:%H$")
if(archived_commit MATCHES "^[0-9a-f]+$")
  string(SUBSTRING ${archived_commit} 0 12 commit)
elseif(EXISTS ${SOURCE}/.git) # Without it, git would describe any repository that the sources lie in.
  execute_process(COMMAND git -C ${SOURCE} describe --always --dirty --abbrev=12 --exclude=*
                  OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if("${commit}" STREQUAL "")
  set(commit unknown)
endif()
file(CONFIGURE OUTPUT ${OUTPUT} CONTENT "#define TRAINER_COMMIT \"${commit}\"\n")
