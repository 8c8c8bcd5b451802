#include "data/transform.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace trainer {
namespace {

constexpr double min_area = 0.08;
constexpr double max_aspect = 4.0 / 3;
constexpr int attempts = 10;

/// Rounds half to even, as Python does.
int nearest(double value) { return static_cast<int>(std::lrint(value)); }

Crop random_region(int width, int height, Random& random) {
  for (int attempt = 0; attempt < attempts; ++attempt) {
    const double area = random.uniform(min_area, 1) * width * height;
    const double aspect = std::pow(max_aspect, random.uniform(-1, 1));
    const Sample part{.width = nearest(std::sqrt(area * aspect)),
                      .height = nearest(std::sqrt(area / aspect))};
    if (part.width < 1 || part.width > width || part.height < 1 || part.height > height) continue;
    return {.x = static_cast<int>(random.below(width - part.width + 1)),
            .y = static_cast<int>(random.below(height - part.height + 1)),
            .sample = part};
  }
  const Sample middle{.width = std::min(width, nearest(height * max_aspect)),
                      .height = std::min(height, nearest(width * max_aspect))};
  return {.x = (width - middle.width) / 2, .y = (height - middle.height) / 2, .sample = middle};
}

}  // namespace

Crop plan_crop(Transform transform, int width, int height, int image_size, Random& random) {
  Crop crop{.sample = {.width = width, .height = height}};
  Sample& sample = crop.sample;
  if (transform == Transform::random_crop) {
    crop = random_region(width, height, random);
    sample.flip = random.below(2) == 1;
  }
  sample.resized_width = sample.resized_height = image_size;
  if (transform == Transform::center_crop) {
    const std::int64_t short_side = image_size * 256 / 224;
    sample.resized_width = static_cast<int>(short_side * width / std::min(width, height));
    sample.resized_height = static_cast<int>(short_side * height / std::min(width, height));
    sample.left = nearest((sample.resized_width - image_size) / 2.0);
    sample.top = nearest((sample.resized_height - image_size) / 2.0);
  }
  return crop;
}

}  // namespace trainer
