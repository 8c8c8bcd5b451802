#include "data/sample_reader.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "data/images/bad_image.hpp"
#include "data/shuffle.hpp"
#include "data/transform.hpp"
#include "support/error.hpp"

namespace trainer {
namespace {

/// With half the images bad, this many draws all fail once in 10^30 times.
constexpr int max_substitutes = 100;

}  // namespace

std::size_t image_at(std::size_t position, int epoch, const Dataset& dataset, const LoaderOptions& options) {
  return options.shuffle ? shuffled_image(position, dataset.size(), options.seed, epoch) : position;
}

SampleReader::SampleReader(const Dataset& dataset, FileCache& cache, const LoaderOptions& options)
    : dataset_(dataset), cache_(cache), options_(options), resampler_(options.image_size) {}

LoadedSample SampleReader::load(int epoch, std::size_t position,
                                const std::function<std::string()>& read_own_file, PixelArena& arena) {
  Random random{sample_stream, options_.seed, static_cast<std::uint64_t>(epoch), position};
  LoadedSample loaded{.image = image_at(position, epoch, dataset_, options_)};
  for (int attempt = 0; attempt <= max_substitutes; ++attempt) {
    try {
      const std::string file = attempt == 0 ? read_own_file() : cache_.read(loaded.image);
      loaded.sample = load_image(loaded.image, file, random, arena);
      return loaded;
    } catch (const BadImage& error) {
      if (attempt == 0) loaded.skipped = fmt::format("{} {}", dataset_.describe(loaded.image), error.what());
    }
    if (!options_.skip_bad_images) {
      throw InputError(loaded.skipped + "; replace or remove it, or pass --skip-bad-images");
    }
    if (!options_.shuffle) return loaded;
    loaded.image = random.below(dataset_.size());
  }
  throw InputError(fmt::format("{}, and {} images drawn in its place were bad too; check the data set",
                               loaded.skipped, max_substitutes));
}

Sample SampleReader::load_image(std::size_t image, std::string_view file, Random& random, PixelArena& arena) {
  decode_image(file, decoded_);
  const int size = options_.image_size;
  auto [x, y, sample] = plan_crop(options_.transform, decoded_.width, decoded_.height, size, random);
  const std::size_t stride = std::size_t{3} * decoded_.width;
  const std::size_t row_bytes = std::size_t{3} * sample.width;
  const std::uint8_t* corner = &decoded_.pixels[y * stride + 3 * x];

  if (row_bytes * sample.height <= max_sample_bytes(size) &&
      std::max(sample.width, sample.height) <= max_sample_side(size)) {
    sample.offset = arena.take(row_bytes * sample.height);
    for (int row = 0; row < sample.height; ++row) {
      std::copy_n(corner + row * stride, row_bytes, arena.data() + sample.offset + row * row_bytes);
    }
  } else {
    // Resizing straight to the input size filters the image only once, as torchvision does.
    const std::size_t offset = arena.take(std::size_t{3} * size * size);
    resampler_.render(sample, corner, stride, arena.data() + offset);
    sample = {.offset = offset, .width = size, .height = size, .resized_width = size, .resized_height = size};
  }
  sample.target.label = dataset_.label(image);
  return sample;
}

}  // namespace trainer
