#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace trainer {

/// A file that appears whole or not at all: written beside its path, synced, then renamed into place.
/// Makes missing folders. Without commit() it leaves nothing behind, and an older file stays as it was.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  void commit();

 private:
  [[noreturn]] void fail() const;

  std::filesystem::path path_;
  std::filesystem::path partial_;
  int descriptor_ = -1;
};

void write_file(const std::filesystem::path& path, std::string_view text);

/// Throws InputError, naming `flag` as the fix, unless a file could be made at `path`.
void require_writable(const std::filesystem::path& path, std::string_view flag);

/// Deletes what killed writers of `path` left behind. No other process may be writing it.
void remove_partial_files(const std::filesystem::path& path);

/// A whole file, read-only in memory. Throws InputError when it cannot be read.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::span<const std::byte> bytes() const { return {static_cast<const std::byte*>(data_), size_}; }
  std::string_view text() const { return {static_cast<const char*>(data_), size_}; }

 private:
  void* data_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace trainer
