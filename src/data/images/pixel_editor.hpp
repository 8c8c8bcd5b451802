#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace trainer {

/// Changes square RGB images of one size in place. Each operation rounds as Pillow's of that name does.
/// Each thread needs its own.
class PixelEditor {
 public:
  using Pixels = std::span<std::uint8_t>;
  /// Pixel (x, y) of the result comes from (m[0] x + m[1] y + m[2], m[3] x + m[4] y + m[5]).
  using Matrix = std::array<double, 6>;

  explicit PixelEditor(int size) : size_(size) {}

  // What these three bring in from outside the image is black.
  void shift(Pixels image, int right, int down);
  void transform(Pixels image, const Matrix& matrix);
  void rotate(Pixels image, double degrees_anticlockwise);

  // A factor of 1 changes nothing, and 0 gives the image that is black, grey, flat or smooth.
  static void adjust_brightness(Pixels image, float factor);
  static void adjust_color(Pixels image, float factor);
  static void adjust_contrast(Pixels image, float factor);
  void adjust_sharpness(Pixels image, float factor);

  static void posterize(Pixels image, int bits);
  static void solarize(Pixels image, double threshold);
  static void autocontrast(Pixels image);
  static void equalize(Pixels image);

 private:
  int size_;
  std::vector<std::uint8_t> before_;
};

}  // namespace trainer
