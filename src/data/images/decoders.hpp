// The decoders behind decode_image(), which leave the formats with compression to the libraries that Pillow
// uses.
#pragma once

#include <cstdint>
#include <span>

#include "data/images/decode.hpp"

namespace trainer {

void decode_jpeg(std::string_view file, const ImageHeader& header, Image& image);
/// A build that reads only JPEG refuses here.
void decode_other_format(std::string_view file, const ImageHeader& header, Image& image);

void decode_png(std::string_view file, const ImageHeader& header, Image& image);
// These get a black image of the header's size.
void decode_bmp(std::string_view file, Image& image);
void decode_pnm(std::string_view file, const ImageHeader& header, Image& image);
void decode_tiff(std::string_view file, const ImageHeader& header, Image& image);

std::string jpeg_library_version();
/// Adds nothing in a build that reads only JPEG.
void add_other_libraries(std::map<std::string, std::string>& versions);

/// These fill the pixels of `image` from one channel of more than 8 bits, and warn if that loses the
/// picture's own values.
void convert_deep_grey(std::span<const std::uint16_t> values, Image& image);
void convert_deep_grey(std::span<const float> values, Image& image);

}  // namespace trainer
