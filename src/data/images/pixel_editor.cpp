#include "data/images/pixel_editor.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace trainer {
namespace {

using Pixels = PixelEditor::Pixels;
using Histogram = std::array<int, 256>;
using LookupTable = std::array<std::uint8_t, 256>;

std::uint8_t blend(int from, int to, float factor) {
  return static_cast<std::uint8_t>(std::clamp(from + factor * (to - from), 0.0F, 255.0F));
}

/// These are the weights of ITU-R 601 in 16 bits.
int luma(const std::uint8_t* pixel) {
  return (19595 * pixel[0] + 38470 * pixel[1] + 7471 * pixel[2] + 0x8000) >> 16;
}

/// Maps each channel through the table that `make_table` derives from the channel's histogram and its lowest
/// and highest value. A flat channel stays as it is.
template <typename MakeTable>
void remap_channels(Pixels image, MakeTable make_table) {
  for (std::size_t channel = 0; channel < 3; ++channel) {
    Histogram counts{};
    for (std::size_t i = channel; i < image.size(); i += 3) ++counts[image[i]];
    int lowest = 0, highest = 255;
    while (counts[lowest] == 0) ++lowest;
    while (counts[highest] == 0) --highest;
    if (lowest == highest) continue;
    const LookupTable table = make_table(counts, lowest, highest);
    for (std::size_t i = channel; i < image.size(); i += 3) image[i] = table[image[i]];
  }
}

}  // namespace

void PixelEditor::shift(Pixels image, int right, int down) {
  before_.assign(image.begin(), image.end());
  std::ranges::fill(image, 0);
  const int columns = size_ - std::abs(right);
  for (int y = std::max(down, 0); columns > 0 && y < size_ + std::min(down, 0); ++y) {
    std::copy_n(&before_[3 * ((y - down) * size_ + std::max(-right, 0))], 3 * columns,
                &image[3 * (y * size_ + std::max(right, 0))]);
  }
}

void PixelEditor::transform(Pixels image, const Matrix& matrix) {
  before_.assign(image.begin(), image.end());
  std::ranges::fill(image, 0);
  const auto pixel_at = [&](int x, int y) {
    return &before_[3 * (std::clamp(y, 0, size_ - 1) * size_ + std::clamp(x, 0, size_ - 1))];
  };
  for (int row = 0; row < size_; ++row) {
    for (int column = 0; column < size_; ++column) {
      const double x = matrix[0] * (column + 0.5) + matrix[1] * (row + 0.5) + matrix[2];
      const double y = matrix[3] * (column + 0.5) + matrix[4] * (row + 0.5) + matrix[5];
      if (x < 0 || x >= size_ || y < 0 || y >= size_) continue;
      const int right = static_cast<int>(std::lround(x)), below = static_cast<int>(std::lround(y));
      const double across = x + 0.5 - right, down = y + 0.5 - below;
      const std::uint8_t *top_left = pixel_at(right - 1, below - 1), *top_right = pixel_at(right, below - 1);
      const std::uint8_t *bottom_left = pixel_at(right - 1, below), *bottom_right = pixel_at(right, below);
      for (int c = 0; c < 3; ++c) {
        const double top = top_left[c] + across * (top_right[c] - top_left[c]);
        const double bottom = bottom_left[c] + across * (bottom_right[c] - bottom_left[c]);
        image[3 * (row * size_ + column) + c] = static_cast<std::uint8_t>(top + down * (bottom - top));
      }
    }
  }
}

void PixelEditor::rotate(Pixels image, double degrees_anticlockwise) {
  const double angle = degrees_anticlockwise * std::numbers::pi / 180;
  // Without the rounding, a right angle would blend pixels, and the blend would be cut to the level below.
  const auto rounded = [](double value) { return std::round(value * 1e12) / 1e12; };
  const double cosine = rounded(std::cos(angle)), sine = rounded(std::sin(angle)), center = size_ / 2.0;
  transform(image, {cosine, -sine, center * (1 - cosine + sine), sine, cosine, center * (1 - cosine - sine)});
}

void PixelEditor::adjust_brightness(Pixels image, float factor) {
  for (std::uint8_t& value : image) value = blend(0, value, factor);
}

void PixelEditor::adjust_color(Pixels image, float factor) {
  for (std::size_t i = 0; i < image.size(); i += 3) {
    const int grey = luma(&image[i]);
    for (std::uint8_t& value : image.subspan(i, 3)) value = blend(grey, value, factor);
  }
}

void PixelEditor::adjust_contrast(Pixels image, float factor) {
  std::int64_t sum = 0;
  for (std::size_t i = 0; i < image.size(); i += 3) sum += luma(&image[i]);
  const int mean = static_cast<int>(std::lround(3.0 * sum / image.size()));
  for (std::uint8_t& value : image) value = blend(mean, value, factor);
}

void PixelEditor::adjust_sharpness(Pixels image, float factor) {
  before_.assign(image.begin(), image.end());
  const int stride = 3 * size_;
  for (int row = 1; row + 1 < size_; ++row) {
    for (int i = row * stride + 3; i < (row + 1) * stride - 3; ++i) {
      int sum = 4 * before_[i];  // The centre weighs 5, and its eight neighbours 1 each.
      for (const int middle : {i - stride, i, i + stride})
        sum += before_[middle - 3] + before_[middle] + before_[middle + 3];
      image[i] = blend((sum + 6) / 13, before_[i], factor);
    }
  }
}

void PixelEditor::posterize(Pixels image, int bits) {
  for (std::uint8_t& value : image) value &= 0xff00 >> bits;
}

void PixelEditor::solarize(Pixels image, double threshold) {
  for (std::uint8_t& value : image) value = value < threshold ? value : 255 - value;
}

void PixelEditor::autocontrast(Pixels image) {
  remap_channels(image, [](const Histogram& /*counts*/, int lowest, int highest) {
    const double scale = 255.0 / (highest - lowest);
    LookupTable table{};
    for (int value = lowest; value <= highest; ++value)
      table[value] = static_cast<std::uint8_t>(std::max(value * scale - lowest * scale, 0.0));
    return table;
  });
}

void PixelEditor::equalize(Pixels image) {
  const int pixels = static_cast<int>(image.size() / 3);
  remap_channels(image, [pixels](const Histogram& counts, int /*lowest*/, int highest) {
    const int step = (pixels - counts[highest]) / 255;
    LookupTable table{};
    int below = step / 2;
    for (int value = 0; value <= highest; ++value) {
      table[value] = step == 0 ? value : std::min(below / step, 255);
      below += counts[value];
    }
    return table;
  });
}

}  // namespace trainer
