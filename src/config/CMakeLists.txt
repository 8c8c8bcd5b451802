# The declarations alone, which are all that the report needs.
trainer_library(options
  SOURCES batch_split.cpp config.cpp option.cpp run_spec.cpp syntax.cpp
  PUBLIC trainer_model trainer_support)

trainer_library(config
  SOURCES config_file.cpp conflicts.cpp flag_parser.cpp
  PUBLIC trainer_options
  PRIVATE CLI11::CLI11 tomlplusplus::tomlplusplus)
# The two libraries are slow to compile, and changes to the other files need not wait for them.
set_source_files_properties(config_file.cpp flag_parser.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
