#include "data/images/image_header.hpp"

#include <algorithm>
#include <cstdlib>
#include <string>
#include <utility>

#include "data/images/file_fields.hpp"

namespace trainer {
namespace {

using namespace std::string_view_literals;

ImageHeader inspect_tiff(std::string_view file) {
  enum : std::uint16_t { short_type = 3, long_type = 4, big_tiff = 43 };
  enum : std::uint16_t { width = 256, height = 257, bits = 258, orientation = 274, samples = 277 };
  const auto number = file.starts_with("II") ? little_endian : big_endian;
  // BigTIFF has the same layout with wider fields.
  const std::size_t word = number(file, 2, 2) == big_tiff ? 8 : 4;
  const std::size_t count_bytes = word == 8 ? 8 : 2;
  const std::size_t directory = number(file, word, word);

  ImageHeader header{ImageFormat::tiff};
  std::uint64_t channels = 1, depth = 1;
  for (std::size_t i = 0, count = number(file, directory, count_bytes); i < count; ++i) {
    const std::size_t entry = directory + count_bytes + (4 + 2 * word) * i;
    const std::uint64_t tag = number(file, entry, 2), type = number(file, entry + 2, 2);
    const std::size_t value_at = entry + 4 + word;
    const std::uint64_t value =
        number(file, value_at, type == short_type ? 2 : (type == long_type ? 4 : word));
    if (tag == width) header.width = std::max(header.width, value);
    if (tag == height) header.height = std::max(header.height, value);
    if (tag == bits) depth = value;
    if (tag == orientation && value >= 1 && value <= 8) header.orientation = static_cast<int>(value);
    if (tag == samples) channels = value;
  }
  header.is_deep_grey = channels == 1 && depth > 8;
  return header;
}

constexpr std::string_view exif_name = "Exif\0\0"sv;

/// EXIF has the structure of a TIFF. A viewer leaves an image as it is if that cannot be read.
int orientation_in(std::string_view exif) {
  try {
    return inspect_tiff(exif.substr(exif.starts_with(exif_name) ? exif_name.size() : 0)).orientation;
  } catch (const BadImage&) {
    return 1;
  }
}

/// Walks the markers, which skips an embedded thumbnail and its own end marker.
ImageHeader inspect_jpeg(std::string_view file) {
  enum : std::uint8_t {
    extended_frame = 0xc1,
    huffman_tables = 0xc4,
    arithmetic_tables = 0xcc,
    end_of_image = 0xd9,
    start_of_scan = 0xda,
    exif = 0xe1
  };
  ImageHeader header{ImageFormat::jpeg};
  bool has_one_scan = false, is_in_scan = false, has_exif = false;
  int frames = 0;
  std::size_t at = 2;
  while (true) {
    at = file.find_first_not_of('\xff', file.find('\xff', at));
    header.lacks_end_marker = at == std::string_view::npos && has_one_scan && is_in_scan;
    if (header.lacks_end_marker) {
      header.allows_partial_decoding = false;
      return header;
    }
    const std::uint64_t marker = big_endian(file, at++, 1);
    if (marker == end_of_image) return header;
    const bool has_no_length = marker <= 0x01 || (marker >= 0xd0 && marker <= 0xd8);
    if (has_no_length) continue;
    is_in_scan = marker == start_of_scan;
    const bool starts_frame = marker >> 4 == 0xc && marker != huffman_tables && marker != arithmetic_tables;
    if (starts_frame) {
      has_one_scan = marker <= extended_frame;
      header.allows_partial_decoding = ++frames == 1 && has_one_scan && big_endian(file, at + 2, 1) == 8;
      header.is_progressive = marker % 4 == 2;
      header.height = std::max(header.height, big_endian(file, at + 3, 2));
      header.width = std::max(header.width, big_endian(file, at + 5, 2));
    }
    const std::size_t length = big_endian(file, at, 2);
    if (marker == exif && file.substr(at + 2).starts_with(exif_name) && !std::exchange(has_exif, true))
      header.orientation = orientation_in(file.substr(at + 2, length));
    at += length;
  }
}

ImageHeader inspect_png(std::string_view file) {
  constexpr std::size_t chunk_frame = 12;  // Each chunk has a length, a type and a CRC.
  int orientation = 1;
  for (std::size_t at = 8, size = 0; slice(file, at, chunk_frame).substr(4, 4) != "IEND";
       at += chunk_frame + size) {
    size = big_endian(file, at, 4);
    if (file.substr(at + 4, 4) == "eXIf") orientation = orientation_in(file.substr(at + 8, size));
  }
  if (slice(file, 12, 4) != "IHDR") return {};
  return {.format = ImageFormat::png,
          .width = big_endian(file, 16, 4),
          .height = big_endian(file, 20, 4),
          .is_deep_grey = slice(file, 24, 2) == "\x10\0"sv,
          .orientation = orientation};
}

ImageHeader inspect_bmp(std::string_view file) {
  constexpr std::uint64_t os2_header_size = 12;
  if (little_endian(file, 14, 4) == os2_header_size) {
    return {ImageFormat::bmp, little_endian(file, 18, 2), little_endian(file, 20, 2)};
  }
  const std::int64_t height = static_cast<std::int32_t>(little_endian(file, 22, 4));  // Negative is top-down.
  return {ImageFormat::bmp, little_endian(file, 18, 4), static_cast<std::uint64_t>(std::abs(height))};
}

ImageHeader inspect_pnm(std::string_view file) {
  std::size_t at = 2;
  const auto next_number = [&] { return next_pnm_number(file, at); };
  ImageHeader header{ImageFormat::pnm, next_number(), next_number()};
  header.is_deep_grey = file[1] == 'f' || ((file[1] == '2' || file[1] == '5') && next_number() > 255);
  return header;
}

ImageHeader inspect_webp_size(std::string_view file) {
  constexpr std::uint64_t low_14_bits = 0x3fff;
  constexpr ImageFormat webp = ImageFormat::webp;
  slice(file, 8, little_endian(file, 4, 4));
  const std::string_view kind = slice(file, 12, 4);
  if (kind == "VP8X") return {webp, little_endian(file, 24, 3) + 1, little_endian(file, 27, 3) + 1};
  if (kind == "VP8 ")
    return {webp, little_endian(file, 26, 2) & low_14_bits, little_endian(file, 28, 2) & low_14_bits};
  if (kind != "VP8L") return {};
  const std::uint64_t bits = little_endian(file, 21, 4);
  return {webp, (bits & low_14_bits) + 1, (bits >> 14 & low_14_bits) + 1};
}

ImageHeader inspect_webp(std::string_view file) {
  ImageHeader header = inspect_webp_size(file);
  for (std::size_t at = 12, size = 0; at + 8 <= file.size(); at += 8 + size + size % 2) {
    size = little_endian(file, at + 4, 4);
    if (file.substr(at, 4) == "EXIF") header.orientation = orientation_in(file.substr(at + 8, size));
  }
  return header;
}

ImageHeader inspect_any(std::string_view file) {
  if (file.empty()) throw BadImage("is empty");
  if (file.starts_with("\xff\xd8\xff")) return inspect_jpeg(file);
  if (file.starts_with("\x89PNG\r\n\x1a\n")) return inspect_png(file);
  if (file.starts_with("BM")) return inspect_bmp(file);
  if (file.starts_with("GIF8"))
    return {ImageFormat::gif, little_endian(file, 6, 2), little_endian(file, 8, 2)};
  if (file.size() > 1 && file[0] == 'P' && "123456f"sv.find(file[1]) != std::string_view::npos)
    return inspect_pnm(file);
  for (const std::string_view magic : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (file.starts_with(magic)) return inspect_tiff(file);
  }
  if (file.starts_with("RIFF") && slice(file, 8, 4) == "WEBP") return inspect_webp(file);
  throw BadImage("is not a JPEG, PNG, BMP, GIF, PNM, TIFF or WebP image");
}

}  // namespace

ImageHeader inspect_image(std::string_view file) {
  const ImageHeader header = inspect_any(file);
  const std::uint64_t width = header.width, height = header.height;
  if (width == 0 || height == 0) throw BadImage("has a damaged header");
  if (width > max_image_side || height > max_image_side || width * height > max_image_pixels) {
    throw BadImage("has " + std::to_string(width) + " x " + std::to_string(height) +
                   " pixels, past the limit of " + std::to_string(max_image_pixels / 1'000'000) +
                   " million, or " + std::to_string(max_image_side) + " a side");
  }
  return header;
}

}  // namespace trainer
