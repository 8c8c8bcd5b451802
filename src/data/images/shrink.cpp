#include "data/images/shrink.hpp"

#include <algorithm>
#include <cstdint>

#include "model/resample.hpp"

namespace trainer {

std::string shrink_to_jpeg(const Image& image, int max_side) {
  const std::int64_t longer = std::max(image.width, image.height);
  const auto scaled = [&](std::int64_t side) {
    return std::max(static_cast<int>((side * max_side + longer / 2) / longer), 1);
  };
  Image shrunk{.width = scaled(image.width), .height = scaled(image.height)};
  shrunk.pixels.resize(std::size_t{3} * shrunk.width * shrunk.height);
  Resampler(max_side).resize({.width = image.width,
                              .height = image.height,
                              .resized_width = shrunk.width,
                              .resized_height = shrunk.height},
                             image.pixels.data(), shrunk.pixels.data());
  return encode_jpeg(shrunk, {.quality = shrunk_jpeg_quality});
}

std::size_t shrinking_bytes(const ImageHeader& header, int max_side) {
  // The pixels, the encoder's buffer and the file take at most three bytes a pixel each.
  const std::uint64_t side = max_side;
  return 9 * std::min(header.width, side) * std::min(header.height, side);
}

}  // namespace trainer
