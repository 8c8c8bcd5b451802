#include "data/images/decode.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "data/images/decoders.hpp"

namespace trainer {
namespace {

template <typename Value, typename ToByte>
void fill_with_grey(std::span<const Value> values, Image& image, const ToByte& to_byte) {
  image.pixels.resize(3 * values.size());
  auto pixel = image.pixels.begin();
  for (const Value value : values) pixel = std::fill_n(pixel, 3, static_cast<std::uint8_t>(to_byte(value)));
}

}  // namespace

void decode_image(std::string_view file, const ImageHeader& header, Image& image) {
  image.warning.clear();
  (header.format == ImageFormat::jpeg ? decode_jpeg : decode_other_format)(file, header, image);
}

std::size_t decoding_bytes(const ImageHeader& header) {
  // A progressive JPEG keeps every coefficient in 16 bits. A TIFF has a strip of up to 8 bytes a pixel, and a
  // copy.
  std::size_t scratch_per_pixel = 14;
  if (header.format == ImageFormat::jpeg) scratch_per_pixel = header.is_progressive ? 6 : 0;
  if (header.format == ImageFormat::png) scratch_per_pixel = header.is_deep_grey ? 2 : 0;
  return header.width * header.height * (3 + scratch_per_pixel);
}

std::map<std::string, std::string> decoder_libraries() {
  std::map<std::string, std::string> versions{{"libjpeg-turbo", jpeg_library_version()}};
  add_other_libraries(versions);
  return versions;
}

void convert_deep_grey(std::span<const std::uint16_t> values, Image& image) {
  // Pillow clips at 255, which turns a scan or a sensor's 12 bits white.
  const int brightest = std::ranges::max(values);
  const int bits = brightest < 1 << 8 ? 8 : (brightest < 1 << 12 ? 12 : 16);
  fill_with_grey(values, image, [&](std::uint16_t value) { return value >> (bits - 8); });
  if (bits == 8) return;
  image.warning =
      fmt::format("has grey values up to {}, which are scaled down from {} bits where Pillow would clip them",
                  brightest, bits);
}

void convert_deep_grey(std::span<const float> values, Image& image) {
  fill_with_grey(values, image, [](float value) { return value > 0 ? std::min(value, 255.0F) : 0; });
  const auto [darkest, brightest] = std::ranges::minmax(values);
  if (darkest >= 0 && brightest < 256 && (brightest > 1 || brightest == 0)) return;
  image.warning =
      fmt::format("has grey values from {:g} to {:g}, which count as levels of 0 to 255, as in Pillow",
                  darkest, brightest);
}

}  // namespace trainer
