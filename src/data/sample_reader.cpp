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

SampleReader::SampleReader(const Dataset& dataset, FileCache& cache, DecodingBudget& budget,
                           const LoaderOptions& options)
    : dataset_(dataset), cache_(cache), budget_(budget), options_(options), resampler_(options.image_size) {}

LoadedSample SampleReader::load(int epoch, std::size_t position,
                                const std::function<std::string()>& read_own_file, PixelArena& arena) {
  Random random{sample_stream, options_.seed, static_cast<std::uint64_t>(epoch), position};
  LoadedSample loaded{.image = image_at(position, epoch, dataset_, options_)};
  for (int attempt = 0; attempt <= max_substitutes; ++attempt) {
    try {
      const std::string file = attempt == 0 ? read_own_file() : cache_.read(loaded.image);
      load_image(file, random, arena, loaded);
      return loaded;
    } catch (const BadImage& error) {
      if (attempt == 0) loaded.skipped = fmt::format("{} {}", dataset_.describe(loaded.image), error.what());
    } catch (const std::bad_alloc&) {
      throw out_of_memory_for(dataset_.describe(loaded.image));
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

void SampleReader::load_image(std::string_view file, Random& random, PixelArena& arena,
                              LoadedSample& loaded) {
  const ImageHeader header = inspect_image(file);
  const DecodingBudget::Lease lease(budget_, decoding_bytes(header));
  Image large;
  Image& decoded = decoding_bytes(header) > small_image_bytes ? large : reused_;
  decode_image(file, header, decoded);
  if (!decoded.warning.empty())
    loaded.warning = fmt::format("{} {}", dataset_.describe(loaded.image), decoded.warning);
  loaded.sample = crop(decoded, random, arena);
  loaded.sample->target.label = dataset_.label(loaded.image);
}

Sample SampleReader::crop(const Image& decoded, Random& random, PixelArena& arena) {
  const int size = options_.image_size;
  auto [x, y, sample] = plan_crop(options_.transform, decoded.width, decoded.height, size, random);
  const std::size_t stride = std::size_t{3} * decoded.width;
  const std::size_t row_bytes = std::size_t{3} * sample.width;
  const std::uint8_t* corner = &decoded.pixels[y * stride + 3 * x];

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
  return sample;
}

}  // namespace trainer
