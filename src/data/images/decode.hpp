#pragma once

#include <cstdint>
#include <functional>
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

/// A rectangle of pixels that lies within an image.
struct Region {
  int x = 0;
  int y = 0;
  int width = 0;
  int height = 0;
};

/// Damage below a region changes none of its pixels, and shows only if the file is read to its end.
enum class DamageCheck { down_to_region, whole_file };

/// Decodes a region of a JPEG whose header allows partial decoding, to the same pixels as decode_image().
/// They are written as packed rows to the memory that `allocate` returns, which is not called for a bad
/// image. Returns what Image::warning would hold, and throws as decode_image() does.
std::string decode_region(std::string_view file, const ImageHeader& header, const Region& region,
                          DamageCheck check, const std::function<std::uint8_t*()>& allocate);

/// Returns the most memory that decode_image() takes, with its result.
std::size_t decoding_bytes(const ImageHeader& header);

struct JpegOptions {
  int quality = 75;
  bool greyscale = false;
};

std::string encode_jpeg(const Image& image, const JpegOptions& options = {});

/// Maps each decoding library to its version.
std::map<std::string, std::string> decoder_libraries();

}  // namespace trainer
