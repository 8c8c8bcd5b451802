#include "data/images/image_header.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <string>

#include "data/images/bad_image.hpp"

namespace trainer {
namespace {

using namespace std::string_view_literals;

[[noreturn]] void throw_truncated() { throw BadImage("is cut short"); }

std::string_view slice(std::string_view file, std::size_t at, std::size_t size) {
  if (at > file.size() || size > file.size() - at) throw_truncated();
  return file.substr(at, size);
}

std::uint64_t big_endian(std::string_view file, std::size_t at, std::size_t size) {
  std::uint64_t value = 0;
  for (const char byte : slice(file, at, size)) value = value << 8 | static_cast<std::uint8_t>(byte);
  return value;
}

std::uint64_t little_endian(std::string_view file, std::size_t at, std::size_t size) {
  return __builtin_bswap64(big_endian(file, at, size)) >> (64 - 8 * size);
}

/// Walks the markers, which skips an embedded thumbnail and its own end marker.
ImageSize inspect_jpeg(std::string_view file) {
  enum : std::uint8_t { huffman_tables = 0xc4, arithmetic_tables = 0xcc, end_of_image = 0xd9 };
  ImageSize size;
  std::size_t at = 2;
  while (true) {
    at = file.find_first_not_of('\xff', file.find('\xff', at));
    const std::uint64_t marker = big_endian(file, at++, 1);
    if (marker == end_of_image) return size;
    const bool has_no_length = marker <= 0x01 || (marker >= 0xd0 && marker <= 0xd8);
    if (has_no_length) continue;
    const bool starts_frame = marker >> 4 == 0xc && marker != huffman_tables && marker != arithmetic_tables;
    if (starts_frame) {
      size.height = std::max(size.height, big_endian(file, at + 3, 2));
      size.width = std::max(size.width, big_endian(file, at + 5, 2));
    }
    at += big_endian(file, at, 2);
  }
}

ImageSize inspect_png(std::string_view file) {
  constexpr std::size_t chunk_frame = 12;  // Each chunk has a length, a type and a CRC.
  std::size_t at = 8;
  while (slice(file, at, chunk_frame).substr(4, 4) != "IEND") at += chunk_frame + big_endian(file, at, 4);
  if (slice(file, 12, 4) != "IHDR") return {};
  return {big_endian(file, 16, 4), big_endian(file, 20, 4)};
}

ImageSize inspect_bmp(std::string_view file) {
  constexpr std::uint64_t os2_header_size = 12;
  if (little_endian(file, 14, 4) == os2_header_size) {
    return {little_endian(file, 18, 2), little_endian(file, 20, 2)};
  }
  const std::int64_t height = static_cast<std::int32_t>(little_endian(file, 22, 4));  // Negative is top-down.
  return {little_endian(file, 18, 4), static_cast<std::uint64_t>(std::abs(height))};
}

ImageSize inspect_pnm(std::string_view file) {
  ImageSize size;
  std::size_t at = 2;
  for (std::uint64_t* side : {&size.width, &size.height}) {
    at = file.find_first_not_of(" \t\r\n", at);
    while (slice(file, at, 1) == "#") at = file.find_first_not_of(" \t\r\n", file.find_first_of("\r\n", at));
    const auto [end, error] = std::from_chars(&file[at], file.data() + file.size(), *side);
    if (error != std::errc()) return {};
    at = end - file.data();
  }
  return size;
}

ImageSize inspect_tiff(std::string_view file) {
  enum : std::uint16_t { short_type = 3, width_tag = 256, height_tag = 257 };
  const auto number = file.starts_with("II") ? little_endian : big_endian;
  const std::size_t directory = number(file, 4, 4);
  ImageSize size;
  for (std::size_t i = 0, count = number(file, directory, 2); i < count; ++i) {
    const std::size_t entry = directory + 2 + 12 * i;
    const std::uint64_t tag = number(file, entry, 2);
    const std::uint64_t value = number(file, entry + 8, number(file, entry + 2, 2) == short_type ? 2 : 4);
    if (tag == width_tag) size.width = std::max(size.width, value);
    if (tag == height_tag) size.height = std::max(size.height, value);
  }
  return size;
}

ImageSize inspect_webp(std::string_view file) {
  constexpr std::uint64_t low_14_bits = 0x3fff;
  if (8 + little_endian(file, 4, 4) > file.size()) throw_truncated();
  const std::string_view kind = slice(file, 12, 4);
  if (kind == "VP8X") return {little_endian(file, 24, 3) + 1, little_endian(file, 27, 3) + 1};
  if (kind == "VP8 ")
    return {little_endian(file, 26, 2) & low_14_bits, little_endian(file, 28, 2) & low_14_bits};
  if (kind != "VP8L") return {};
  const std::uint64_t bits = little_endian(file, 21, 4);
  return {(bits & low_14_bits) + 1, (bits >> 14 & low_14_bits) + 1};
}

ImageSize inspect_any(std::string_view file) {
  if (file.empty()) throw BadImage("is empty");
  if (file.starts_with("\xff\xd8\xff")) return inspect_jpeg(file);
  if (file.starts_with("\x89PNG\r\n\x1a\n")) return inspect_png(file);
  if (file.starts_with("BM")) return inspect_bmp(file);
  if (file.size() > 1 && file[0] == 'P' && file[1] >= '1' && file[1] <= '6') return inspect_pnm(file);
  if (file.starts_with("II*\0"sv) || file.starts_with("MM\0*"sv)) return inspect_tiff(file);
  if (file.starts_with("RIFF") && slice(file, 8, 4) == "WEBP") return inspect_webp(file);
  throw BadImage("is not a JPEG, PNG, BMP, PNM, TIFF or WebP image");
}

}  // namespace

ImageSize inspect_image(std::string_view file) {
  const auto [width, height] = inspect_any(file);
  if (width == 0 || height == 0) throw BadImage("has a damaged header");
  if (width > max_image_side || height > max_image_side || width * height > max_image_pixels) {
    throw BadImage("has " + std::to_string(width) + " x " + std::to_string(height) +
                   " pixels, past the limit of " + std::to_string(max_image_pixels / 1'000'000) +
                   " million, or " + std::to_string(max_image_side) + " a side");
  }
  return {width, height};
}

}  // namespace trainer
