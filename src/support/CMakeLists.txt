trainer_library(support
  SOURCES checksum.cpp duration.cpp environment.cpp files.cpp progress.cpp text_file.cpp
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE Iconv::Iconv)
target_include_directories(trainer_support SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
