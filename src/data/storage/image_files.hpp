// Reads the bytes of images from single files and from packs. Any number of threads may read at once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>

#include "data/storage/pack_format.hpp"
#include "support/files.hpp"

namespace trainer {

/// Throws BadImage when the file is at fault, and Error when the file system is.
std::string read_image_file(const std::filesystem::path& path);

/// An open pack. It is read with pread and not mapped: Lustre fetches a mapped image by several faults in a
/// row, and a mapped file that is cut short kills its reader with SIGBUS.
class PackFile {
 public:
  /// Throws InputError if it cannot be opened or is damaged, as does read_index().
  explicit PackFile(std::filesystem::path path);

  const PackReader& reader() const { return reader_; }
  Index read_index() const;
  int descriptor() const { return file_.get(); }

 private:
  PackReader open_reader() const;
  std::string read_at(std::uint64_t offset, std::size_t size) const;

  std::filesystem::path path_;
  FileDescriptor file_;
  PackReader reader_;
};

}  // namespace trainer
