#pragma once

#include <cstdint>
#include <string_view>

namespace trainer {

inline constexpr std::uint64_t max_image_pixels = 100'000'000;
inline constexpr std::uint64_t max_image_side = 65'535;
inline constexpr std::uint64_t max_image_bytes = 512 << 20;

struct ImageSize {
  std::uint64_t width = 0;
  std::uint64_t height = 0;
};

/// Checks two things that OpenCV does not, without decoding or allocating: that a JPEG or PNG is complete,
/// and that the size is within the limits. The format is detected from the content. Throws BadImage.
ImageSize inspect_image(std::string_view file);

}  // namespace trainer
