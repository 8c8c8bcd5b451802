// Makes small archives in memory, as seeds.
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include <memory>
#include <string>
#include <vector>

#include "target.hpp"

namespace trainer {

struct Stored {
  std::string path;
  std::string content;
  std::string hard_link;
};

inline std::string archive_of(const std::vector<Stored>& files, int (*set_format)(archive*)) {
  const std::unique_ptr<archive, int (*)(archive*)> writer(archive_write_new(), archive_write_free);
  std::string bytes(1 << 16, '\0');
  std::size_t size = 0;
  require(set_format(writer.get()) == ARCHIVE_OK &&
          archive_write_open_memory(writer.get(), bytes.data(), bytes.size(), &size) == ARCHIVE_OK);
  for (const auto& [path, content, hard_link] : files) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                         archive_entry_free);
    archive_entry_set_pathname(entry.get(), path.c_str());
    archive_entry_set_filetype(entry.get(), AE_IFREG);
    archive_entry_set_size(entry.get(), std::ssize(content));
    if (!hard_link.empty()) archive_entry_set_hardlink(entry.get(), hard_link.c_str());
    require(archive_write_header(writer.get(), entry.get()) == ARCHIVE_OK &&
            archive_write_data(writer.get(), content.data(), content.size()) == std::ssize(content));
  }
  require(archive_write_close(writer.get()) == ARCHIVE_OK);
  return bytes.substr(0, size);
}

inline std::string tar_of(const std::vector<Stored>& files) {
  return archive_of(files, archive_write_set_format_ustar);
}
inline std::string zip_of(const std::vector<Stored>& files) {
  return archive_of(files, archive_write_set_format_zip);
}

}  // namespace trainer
