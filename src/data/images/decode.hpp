#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "data/images/image_header.hpp"

namespace trainer {

/// An image stored as rows of RGB pixels without padding.
struct Image {
  int width = 0;
  int height = 0;
  std::vector<std::uint8_t> pixels;
  /// Says why the pixels may not be what the user expects. Like BadImage's message, it is a predicate.
  std::string warning;
};

/// Decodes a file as Pillow's convert("RGB") does, with the exceptions that docs/data.md lists. `header` is
/// the file's. Reuses the memory of `image`, runs on the calling thread alone, and prints nothing. Throws
/// BadImage, or std::bad_alloc if it is memory that is lacking.
void decode_image(std::string_view file, const ImageHeader& header, Image& image);

/// Returns the most memory that decode_image() takes, with its result.
std::size_t decoding_bytes(const ImageHeader& header);

std::string encode_jpeg(const Image& image, bool greyscale = false);

/// Maps each decoding library to its version.
std::map<std::string, std::string> decoder_libraries();

}  // namespace trainer
