// Format 1 of a pack. Numbers are 64 bits, little-endian, and checksums XXH3.
//
//   header   "TRNRPACK", format
//   images   the files' own bytes, end to end
//   table    for each image: the offset of its end, its checksum
//   index    Index::write()
//   footer   offset of the table, images, stamp, checksum of all from the table up to this field
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "data/index.hpp"

namespace trainer {

inline constexpr std::string_view pack_magic = "TRNRPACK";

/// Makes the bytes that go around the images, so that a pack is written front to back.
class PackEncoder {
 public:
  PackEncoder();

  static std::string header();
  /// Notes the image that was written next.
  void add(std::string_view image);
  /// All that follows the last image. `stamp` is the writer's to choose.
  std::string finish(const Index& index, std::uint64_t stamp);

 private:
  ByteWriter table_;
  std::uint64_t end_;
};

/// Reads a pack that lies in memory. Throws FormatError, whose message follows the file's name.
class PackView {
 public:
  /// Takes constant time.
  explicit PackView(std::string_view bytes);

  /// Checks all but the images themselves.
  Index read_index() const;

  std::size_t size() const { return size_; }
  std::uint64_t stamp() const { return stamp_; }
  /// Covers every image, name and label.
  std::uint64_t content_checksum() const { return checksum_; }

  /// Where the image lies, without touching it. Throws BadImage, as does verify().
  std::string_view locate(std::size_t image) const;
  void verify(std::size_t image, std::string_view bytes) const;

 private:
  ByteReader table_entry(std::size_t image) const;

  std::string_view bytes_;
  std::uint64_t table_ = 0;
  std::uint64_t size_ = 0;
  std::uint64_t stamp_ = 0;
  std::uint64_t checksum_ = 0;
};

}  // namespace trainer
