trainer_library(record SOURCES record.cpp record_json.cpp PUBLIC trainer_options)
