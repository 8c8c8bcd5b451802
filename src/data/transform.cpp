#include "data/transform.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace trainer {
namespace {

constexpr double max_aspect = 4.0 / 3;
constexpr int attempts = 10;

/// Rounds half to even, as Python does.
int nearest(double value) { return static_cast<int>(std::lrint(value)); }

Crop random_region(int width, int height, double min_area, Random& random) {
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

Box cutmix_box(double share, int size, Random& random) {
  const int x = static_cast<int>(random.below(size)), y = static_cast<int>(random.below(size));
  const int radius = static_cast<int>(0.5 * std::sqrt(share) * size);
  return {std::max(x - radius, 0), std::max(y - radius, 0), std::min(x + radius, size),
          std::min(y + radius, size)};
}

}  // namespace

Crop plan_crop(const LoaderOptions& options, int width, int height, Random& random) {
  const Transform transform = options.transform;
  const int image_size = options.image_size;
  Crop crop{.sample = {.width = width, .height = height}};
  Sample& sample = crop.sample;
  if (transform == Transform::random_crop) crop = random_region(width, height, options.min_crop_area, random);
  if (transform == Transform::random_crop || transform == Transform::pad_crop)
    sample.flip = random.below(2) == 1;
  sample.resized_width = sample.resized_height = image_size;
  if (transform == Transform::center_crop) {
    const auto short_side = static_cast<std::int64_t>(image_size / options.center_share);
    sample.resized_width = static_cast<int>(short_side * width / std::min(width, height));
    sample.resized_height = static_cast<int>(short_side * height / std::min(width, height));
    sample.left = nearest((sample.resized_width - image_size) / 2.0);
    sample.top = nearest((sample.resized_height - image_size) / 2.0);
  }
  return crop;
}

Box plan_erasing(double probability, int image_size, Random& random) {
  if (random.uniform() >= probability) return {};
  for (int attempt = 0; attempt < attempts; ++attempt) {
    const double area = random.uniform(0.02, 0.33) * image_size * image_size;
    const double aspect = std::exp(random.uniform(std::log(0.3), std::log(3.3)));
    const int height = nearest(std::sqrt(area * aspect)), width = nearest(std::sqrt(area / aspect));
    if (height >= image_size || width >= image_size) continue;
    const int top = static_cast<int>(random.below(image_size - height + 1));
    const int left = static_cast<int>(random.below(image_size - width + 1));
    return {left, top, left + width, top + height};
  }
  return {};
}

Mix plan_mixing(const Augmentation& augmentation, int image_size, std::span<Sample> samples, Random& random) {
  const double mixup = augmentation.mixup_alpha, cutmix = augmentation.cutmix_alpha;
  if (mixup == 0 && cutmix == 0) return {};
  const bool cuts = mixup == 0 || (cutmix > 0 && random.below(2) == 1);
  const double drawn = random.symmetric_beta(cuts ? cutmix : mixup);
  const Mix mix = cuts ? Mix{cutmix_box(drawn, image_size, random), 1}
                       : Mix{{0, 0, image_size, image_size}, static_cast<float>(drawn)};

  const int pixels = (mix.box.right - mix.box.left) * (mix.box.bottom - mix.box.top);
  const auto share = static_cast<float>(1.0 * mix.share * pixels / (image_size * image_size));
  int before = samples.back().target.label;
  for (Sample& sample : samples) {
    const int own = sample.target.label;
    sample.target = share <= 0.5F ? Target{own, before, share} : Target{before, own, 1 - share};
    before = own;
  }
  return mix;
}

}  // namespace trainer
