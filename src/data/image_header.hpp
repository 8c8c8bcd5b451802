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

/// Checks, without decoding or allocating, what OpenCV does not: that a JPEG or PNG reaches its end, and
/// that the picture is within the limits. The format goes by content, not by name. Throws BadImage.
ImageSize inspect_image(std::string_view file);

}  // namespace trainer
