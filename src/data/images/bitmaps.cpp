// BMP and PNM hold little but their pixels, and have no library of their own.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "data/images/decoders.hpp"
#include "data/images/file_fields.hpp"

namespace trainer {
namespace {

/// Returns the bits of sample `x` in a row whose samples have 1, 2, 4 or 8.
unsigned packed_sample(std::string_view row, std::size_t x, unsigned bits) {
  return big_endian(row, x * bits / 8, 1) >> (8 - bits - x * bits % 8) & ((1U << bits) - 1);
}

/// Returns the palette's index for each pixel of a BMP with run lengths, in the order of the file.
std::string expand_runs(std::string_view runs, unsigned bits, const Image& image) {
  enum : std::uint8_t { end_of_row, end_of_image, jump };
  const std::size_t width = image.width;
  std::string indices(width * image.height, '\0');
  for (std::size_t at = 0, x = 0, y = 0; y * width + std::min(x, width) < indices.size();) {
    const std::size_t count = big_endian(runs, at, 1), code = big_endian(runs, at + 1, 1);
    const bool is_literal = count == 0 && code > jump;
    const std::string_view source = runs.substr(at + (is_literal ? 2 : 1));
    for (std::size_t i = 0; i < (is_literal ? code : count); ++i, ++x) {
      if (x < width)
        indices[y * width + x] =
            static_cast<char>(packed_sample(source, is_literal ? i : i % (8 / bits), bits));
    }
    at += 2 + (is_literal ? (code * bits + 15) / 16 * 2 : 0);
    if (count > 0 || is_literal) continue;
    if (code == end_of_image) break;
    x = code == jump ? x + big_endian(runs, at++, 1) : 0;
    y += code == jump ? big_endian(runs, at++, 1) : 1;
  }
  return indices;
}

}  // namespace

void decode_bmp(std::string_view file, StoredImage& image) {
  enum : std::uint8_t { plain, runs_of_8_bits, runs_of_4_bits, bit_fields };
  const std::size_t header_size = little_endian(file, 14, 4), width = image.width;
  const bool is_os2 = header_size == 12, is_top_down = !is_os2 && little_endian(file, 25, 1) >= 128;
  unsigned bits = little_endian(file, is_os2 ? 24 : 28, 2);
  const std::uint64_t compression = is_os2 ? 0 : little_endian(file, 30, 4);
  const bool has_runs = compression == runs_of_8_bits || compression == runs_of_4_bits;
  if (compression > bit_fields || std::ranges::count(std::array{1U, 4U, 8U, 16U, 24U, 32U}, bits) == 0 ||
      (has_runs && bits > 8))
    throw BadImage("cannot be decoded");

  std::string_view rows = file.substr(slice(file, 0, little_endian(file, 10, 4)).size());
  const std::string expanded = has_runs ? expand_runs(rows, std::exchange(bits, 8), image) : "";
  if (has_runs) rows = expanded;
  const std::size_t row_bytes = has_runs ? width : (width * bits + 31) / 32 * 4;
  std::vector<std::uint64_t> masks{0xff0000, 0xff00, 0xff};
  if (bits == 16) masks = {0x7c00, 0x3e0, 0x1f};
  for (std::size_t c = 0; compression == bit_fields && c < 3; ++c)
    masks[c] = little_endian(file, 54 + 4 * c, 4);
  if (std::ranges::count(masks, 0) > 0) throw BadImage("cannot be decoded");
  constexpr std::size_t header_with_alpha = 56;
  if (compression == bit_fields && header_size >= header_with_alpha && little_endian(file, 66, 4) != 0)
    masks.push_back(little_endian(file, 66, 4));

  allocate_pixels(image, masks.size() == 4);
  auto pixel = image.pixels.begin();
  for (int y = 0; y < image.height; ++y) {
    const std::string_view row =
        slice(rows, (is_top_down ? y : image.height - 1 - y) * row_bytes, (width * bits + 7) / 8);
    for (std::size_t x = 0; x < width; ++x) {
      const std::uint64_t colour =
          bits > 8
              ? little_endian(row, x * bits / 8, bits / 8)
              : little_endian(file, 14 + header_size + packed_sample(row, x, bits) * (is_os2 ? 3 : 4), 3);
      for (const std::uint64_t mask : masks) {
        const int shift = std::countr_zero(mask);
        *pixel++ = mask >> shift == 255 ? colour >> shift : (colour & mask) * 255 / mask;
      }
    }
  }
}

void decode_pnm(std::string_view file, const ImageHeader& header, StoredImage& image) {
  const char kind = file[1];
  const bool is_bitmap = kind == '1' || kind == '4';
  const std::size_t width = image.width, pixels = width * image.height,
                    channels = kind == '3' || kind == '6' ? 3 : 1;
  std::size_t at = 2;
  for (int side = 0; side < 2; ++side) next_pnm_number(file, at);
  const double brightest = is_bitmap ? 1 : next_pnm_number<double>(file, at);
  const std::string_view body = file.substr(slice(file, 0, at + 1).size());
  if (kind == 'f') {
    // The rows go upwards, and the sign of that last number gives the order of the bytes.
    image.deep_grey.resize(pixels);
    image.is_real = true;
    for (std::size_t i = 0; i < pixels; ++i) {
      const std::uint32_t word = (brightest < 0 ? little_endian : big_endian)(body, 4 * i, 4);
      image.deep_grey[pixels - (i / width + 1) * width + i % width] = std::bit_cast<float>(word);
    }
    return;
  }
  if (!(brightest >= 1 && brightest <= 65535)) throw BadImage("has a damaged header");
  std::vector<std::uint16_t> values(channels * pixels);
  for (std::size_t i = 0, bytes = brightest > 255 ? 2 : 1; i < values.size(); ++i) {
    values[i] = kind < '4'    ? next_pnm_number(file, at, is_bitmap ? 1 : 5)
                : kind == '4' ? packed_sample(body, i / width * ((width + 7) / 8 * 8) + i % width, 1)
                              : big_endian(body, i * bytes, bytes);
  }
  if (header.is_deep_grey) return image.deep_grey.assign(values.begin(), values.end());
  allocate_pixels(image, /*has_alpha=*/false);
  for (std::size_t i = 0; i < 3 * pixels; ++i) {
    const double value = std::min<double>(values[channels == 3 ? i : i / 3], brightest);
    image.pixels[i] =
        static_cast<std::uint8_t>(std::nearbyint((is_bitmap ? 1 - value : value) / brightest * 255));
  }
}

}  // namespace trainer
