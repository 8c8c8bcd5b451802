trainer_library(support
  SOURCES checksum.cpp csv.cpp duration.cpp environment.cpp files.cpp paths.cpp progress.cpp text.cpp text_file.cpp
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE Iconv::Iconv)
target_include_directories(trainer_support SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})

# It is apart so that scaling-report need not load libarchive.
if(TRAINER_ARCHIVES)
  trainer_library(archive SOURCES archive_reader.cpp PUBLIC trainer_support PRIVATE LibArchive::LibArchive)
else()
  trainer_library(archive SOURCES no_archive_reader.cpp PUBLIC trainer_support)
endif()
