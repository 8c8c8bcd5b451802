#include "backend/conformance/random_batch.hpp"

#include <cmath>

#include "support/random.hpp"

namespace trainer::conformance {
namespace {

Sample draw_geometry(int size, std::uint64_t image_number, Random& random) {
  const auto between = [&](int low, int high) {
    return low + static_cast<int>(random.below(high - low + 1));
  };
  const auto smaller = [&] { return between(1, size); };
  const auto larger = [&] { return between(size + 1, 2 * size); };
  const int largest = static_cast<int>(std::sqrt(max_sample_bytes(size) / 3.0));
  switch (image_number % 6) {
    case 0:
      return {0, smaller(), smaller(), size, size};
    case 1:
      return {0, larger(), larger(), size, size};
    case 2:
      return {0, smaller(), larger(), size, size};
    case 3: {
      Sample sample{0, larger(), smaller(), larger(), larger()};
      sample.left = between(1, sample.resized_width - size);
      sample.top = between(1, sample.resized_height - size);
      return sample;
    }
    case 4:
      return {0, size, size, size, size};
    default:
      return {0, largest, largest, size, size};
  }
}

}  // namespace

RandomBatch::RandomBatch(const Network& network, int size, std::uint64_t seed) {
  Random random{seed, static_cast<std::uint64_t>(network.flat_size())};
  for (int image = 0; image < size; ++image) {
    Sample sample = draw_geometry(network.image().width, seed * size + image, random);
    // Random gaps check that images need be neither packed nor aligned.
    pixels_.resize(pixels_.size() + random.below(5));
    sample.offset = pixels_.size();
    sample.target.label = static_cast<int>(random.below(network.head().classes()));
    sample.flip = random.below(2) == 1;
    samples_.push_back(sample);

    // A tint of its own keeps an image distinct even when it shrinks to one pixel.
    const std::array<std::uint64_t, 3> tint{random.below(128), random.below(128), random.below(128)};
    for (int i = 0; i < 3 * sample.width * sample.height; ++i) {
      pixels_.push_back(static_cast<std::uint8_t>(tint[i % 3] + random.below(129)));
    }
  }
}

void RandomBatch::erase_and_mix(int image_size, std::uint64_t seed) {
  Random random{seed};
  const auto draw_box = [&] {
    const auto margin = [&] { return static_cast<int>(random.below(image_size / 2)); };
    return Box{margin(), margin(), image_size - margin(), image_size - margin()};
  };
  preprocessing_ = {{0.5F, 0.4F, 0.6F}, {0.3F, 0.2F, 0.25F}, Interpolation::bicubic};
  mix_ = {draw_box(), seed % 2 == 0 ? 1 : 0.3F};
  for (int image = 0; image < view().size; ++image) {
    Sample& sample = samples_[image];
    sample.erased = draw_box();
    sample.target.other_label = view().sample_before(image).target.label;
    sample.target.other_share = static_cast<float>(random.uniform(0.1, 0.5));
  }
}

}  // namespace trainer::conformance
