#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace trainer {

/// An image stored as rows of RGB pixels without padding.
struct Image {
  int width = 0;
  int height = 0;
  std::vector<std::uint8_t> pixels;
};

/// Decodes a file as PIL's convert("RGB") does: alpha and EXIF orientation are ignored. Reuses the memory
/// of `image`, and runs on the calling thread alone. Throws BadImage.
void decode_image(std::string_view file, Image& image);

std::string encode_jpeg(const Image& image, bool greyscale = false);

/// Returns the name and version of the decoding library.
std::pair<std::string, std::string> decoder_library();

}  // namespace trainer
