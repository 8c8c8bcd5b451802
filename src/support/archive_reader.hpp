// Reads a zip or a tar from front to back with libarchive, and writes nothing to disk.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "support/error.hpp"

namespace trainer {

/// The message is a predicate, such as "is cut short", and the caller puts the archive's name before it.
class BadArchive : public InputError {
 public:
  using InputError::InputError;
};

struct ArchiveEntry {
  enum class Kind { file, folder, hard_link, symbolic_link, special };

  Kind kind = Kind::file;
  std::string path;    ///< It is as the archive spells it, and may lead anywhere.
  std::string target;  ///< Only a link has one.
  /// This is only what the archive claims, and a zip within another archive may claim nothing.
  std::optional<std::uint64_t> size;
};

/// A tar may be compressed with gzip, bzip2, xz or zstd. All members throw BadArchive.
class ArchiveReader {
 public:
  static ArchiveReader of_file(const std::filesystem::path& path);
  /// The bytes must outlive the reader.
  static ArchiveReader of_bytes(std::span<const std::byte> bytes);
  /// Reads the current entry of `outer` as an archive. Leave `outer` alone until this reader is gone.
  static ArchiveReader of_entry(ArchiveReader& outer);
  ArchiveReader(ArchiveReader&& other) noexcept;
  ~ArchiveReader();

  /// Goes on to the next entry, and returns nothing at the end, which it checks. Tars that were joined with
  /// `cat` are read as one.
  std::optional<ArchiveEntry> next();
  /// Returns the current entry's content, or nothing if it is longer than `most`. Memory grows only with the
  /// bytes that are really there.
  std::optional<std::string> read(std::uint64_t most);

  /// Returns how much of the archive has been consumed, before decompression.
  std::uint64_t position() const;

 private:
  struct State;
  ArchiveReader();

  std::unique_ptr<State> state_;
};

}  // namespace trainer
