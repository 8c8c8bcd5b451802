// The format of a pack. Numbers are 64 bits, little-endian, and checksums XXH3.
//
//   header   "TRNRPACK", format
//   images   image files, end to end
//   table    for each image: the offset of its end, its checksum, and in format 2 the offset of its start
//   index    Index::write()
//   footer   offset of the table, images, stamp, checksum of all from the table up to this field
//
// In format 1 the images lie in the order of the index. Format 2 lets them lie in any, so that an archive is
// packed in the order in which it can be read, and still trains as its unpacked folder does.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "data/storage/index.hpp"

namespace trainer {

inline constexpr std::string_view pack_magic = "TRNRPACK";

enum class PackFormat : std::uint64_t { in_order = 1, any_order = 2 };

/// Says where the bytes of an image are.
struct PackEntry {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::uint64_t checksum = 0;
};

/// Encodes the header and the trailer, so that a pack can be written sequentially.
class PackEncoder {
 public:
  explicit PackEncoder(PackFormat format);

  std::string header() const;
  /// Returns the place of the next bytes, which the caller writes to the file.
  PackEntry place(std::string_view image);
  /// Adds the table's entry for the next image of the index.
  void add(const PackEntry& entry);
  /// Returns the table, index and footer that follow the last image. `stamp` is stored uninterpreted.
  std::string finish(const Index& index, std::uint64_t stamp);

 private:
  PackFormat format_;
  ByteWriter table_;
  std::uint64_t end_;
};

/// Reads a pack's header and table once, after which each image takes a single read. Throws FormatError,
/// whose message the caller prefixes with the file's name.
class PackReader {
 public:
  /// Returns exactly `size` bytes of the file, or throws. It is asked only for what lies within the file.
  using ReadAt = std::function<std::string(std::uint64_t offset, std::size_t size)>;

  PackReader(std::uint64_t file_size, ReadAt read_at);

  /// Validates everything except the image bytes.
  Index read_index() const;
  /// Throws BadImage.
  std::string read_image(std::size_t image) const;

  std::size_t size() const { return size_; }
  std::uint64_t stamp() const { return stamp_; }
  /// The checksum covers every image, name and label.
  std::uint64_t content_checksum() const { return checksum_; }
  std::uint64_t image_checksum(std::size_t image) const { return table_entry(image).checksum; }

 private:
  PackEntry table_entry(std::size_t image) const;

  std::uint64_t file_size_;
  ReadAt read_at_;
  PackFormat format_ = PackFormat::in_order;
  std::uint64_t table_offset_ = 0;
  std::uint64_t size_ = 0;
  std::uint64_t stamp_ = 0;
  std::uint64_t checksum_ = 0;
  std::string table_;
};

}  // namespace trainer
