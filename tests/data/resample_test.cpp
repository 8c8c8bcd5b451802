#include "model/resample.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "support/random.hpp"

namespace trainer {
namespace {

/// Computes the triangle filter's weight of every input point from its definition.
std::vector<double> weights(int input, int resized, int output) {
  const double scale = static_cast<double>(input) / resized;
  std::vector<double> all(input);
  double sum = 0;
  for (int i = 0; i < input; ++i) {
    sum += all[i] = std::max(0.0, 1 - std::abs(i + 0.5 - (output + 0.5) * scale) / std::max(scale, 1.0));
  }
  for (double& weight : all) weight /= sum;
  return all;
}

double expected_value(const Sample& sample, const std::uint8_t* pixels, int row, int column, int channel) {
  const std::vector<double> down = weights(sample.height, sample.resized_height, sample.top + row);
  const std::vector<double> across = weights(sample.width, sample.resized_width, sample.left + column);
  double value = 0;
  for (int y = 0; y < sample.height; ++y) {
    for (int x = 0; x < sample.width; ++x) {
      value += down[y] * across[x] * pixels[sample.offset + 3 * (y * sample.width + x) + channel];
    }
  }
  return value;
}

TEST(Resampler, MatchesTheDefinitionOnAnyGeometryAndWritesOnlyItsRows) {
  Random random{1};
  const auto up_to = [&](int most) { return 1 + static_cast<int>(random.below(most)); };
  for (int trial = 0; trial < 300; ++trial) {
    const int size = up_to(12);
    Sample sample{.offset = 5, .width = up_to(40), .height = up_to(40), .flip = trial % 2 == 1};
    sample.left = up_to(4) - 1;
    sample.top = up_to(4) - 1;
    sample.resized_width = size + sample.left + up_to(3) - 1;
    sample.resized_height = size + sample.top + up_to(3) - 1;
    std::vector<std::uint8_t> pixels(sample.offset + 3 * sample.width * sample.height);
    for (std::uint8_t& value : pixels) value = random.below(256);

    constexpr float untouched = 1000;
    const int split = up_to(size);
    std::vector<float> image(3 * size * size + 1, untouched);
    std::vector<std::uint8_t> rendered(3 * size * size);
    Resampler resampler(size);
    resampler.normalize(sample, pixels.data(), split, size, image.data());
    resampler.normalize(sample, pixels.data(), 0, split, image.data());
    resampler.render(sample, &pixels[sample.offset], 3 * sample.width, rendered.data());

    ASSERT_EQ(image.back(), untouched);
    for (int i = 0; i < 3 * size * size; ++i) {
      const int column = sample.flip ? size - 1 - i / 3 % size : i / 3 % size;
      const double value = expected_value(sample, pixels.data(), i / 3 / size, column, i % 3);
      ASSERT_NEAR(image[i], (value / 255 - Preprocessing().mean[i % 3]) / Preprocessing().deviation[i % 3],
                  5e-6)
          << trial;
      ASSERT_NEAR(rendered[i], value, 0.501) << trial;
    }
  }
}

}  // namespace
}  // namespace trainer
