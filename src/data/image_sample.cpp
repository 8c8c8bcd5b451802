#include "data/image_sample.hpp"

#include <algorithm>

#include "data/images/bad_image.hpp"
#include "data/images/decode.hpp"
#include "data/shuffle.hpp"
#include "support/checksum.hpp"

namespace trainer {
namespace {

/// The loader reports a bad image when it comes to it.
std::string read_or_empty(const Dataset& dataset, std::size_t image) {
  try {
    return dataset.read(image);
  } catch (const BadImage&) {
    return "";
  }
}

}  // namespace

void ImageTraits::include(const std::optional<GreyRange>& range) {
  if (!range) return;
  const auto [black, white] = grey_range.value_or(*range);
  grey_range = {std::min(black, range->front()), std::max(white, range->back())};
}

std::uint64_t ImageSample::checksum() const {
  std::uint64_t sum = 0;
  for (const auto& [image, own] : checksums) sum = chain_checksums(sum, own);
  return sum;
}

ImageSample sample_images(const Dataset& dataset, std::size_t count, ReadAhead::Options reads) {
  constexpr std::size_t most_bytes = 64 << 20;
  count = std::min(count, dataset.size());
  const auto image_for = [&](std::size_t draw) { return shuffled_image(draw, dataset.size(), 0, 0); };

  ImageSample sample;
  ImageTraits& traits = sample.traits;
  std::size_t drawn = 0, bytes = 0;
  const auto add = [&](const std::string& file) {
    sample.checksums[image_for(drawn++)] = checksum(file);
    bytes += file.size();
    traits.mean_file_bytes = bytes / drawn;
    traits.largest_file_bytes = std::max(traits.largest_file_bytes, file.size());
    try {
      const ImageHeader header = inspect_image(file);
      traits.costliest = std::ranges::max(traits.costliest, header, {}, decoding_bytes);
      if (header.is_deep_grey) traits.include(find_grey_range(file, header));
    } catch (const BadImage&) {  // NOLINT(bugprone-empty-catch): the loader reports it
    }
  };

  // The first few files show how many reads at once there is memory for.
  constexpr std::size_t first = 4;
  const auto wants_more = [&] { return drawn < count && bytes < most_bytes; };
  while (wants_more() && drawn < first) add(read_or_empty(dataset, image_for(drawn)));
  if (!wants_more()) return sample;
  reads.threads = affordable_reads(reads.threads, traits.mean_file_bytes);
  reads.buffer_bytes = 1 << 20;
  ReadAhead files(reads);
  files.start(count - first,
              [&](std::size_t item) { return read_or_empty(dataset, image_for(first + item)); });
  while (wants_more()) add(files.take(drawn - first));
  return sample;
}

int affordable_reads(int wanted, std::size_t mean_file_bytes) {
  constexpr std::size_t most_bytes_in_flight = 16 << 20;
  return static_cast<int>(std::min<std::size_t>(wanted, 1 + most_bytes_in_flight / (mean_file_bytes + 1)));
}

ReadAhead::Options affordable_reads(ReadAhead::Options wanted, const Dataset& dataset) {
  wanted.threads = affordable_reads(wanted.threads, sample_images(dataset, 4, {}).traits.mean_file_bytes);
  return wanted;
}

}  // namespace trainer
