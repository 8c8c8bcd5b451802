// The decoders behind decode_image(). JPEG and PNG go straight to their libraries, since OpenCV would let
// those print warnings that name no file, and would hold each image twice.
#pragma once

#include <cstdint>
#include <span>

#include "data/images/decode.hpp"

namespace trainer {

void decode_jpeg(std::string_view file, const ImageHeader& header, Image& image);
std::string decode_jpeg_region(std::string_view file, const ImageHeader& header, const Region& region,
                               DamageCheck check, const std::function<std::uint8_t*()>& allocate);
void decode_png(std::string_view file, const ImageHeader& header, Image& image);
void decode_with_opencv(std::string_view file, const ImageHeader& header, Image& image);

std::string jpeg_library_version();
/// Adds nothing in a build that reads only JPEG.
void add_other_libraries(std::map<std::string, std::string>& versions);

/// These fill the pixels of `image` from one channel of more than 8 bits, and warn if that loses the
/// picture's own values.
void convert_deep_grey(std::span<const std::uint16_t> values, Image& image);
void convert_deep_grey(std::span<const float> values, Image& image);

}  // namespace trainer
