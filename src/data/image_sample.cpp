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

ImageHeader inspect_or_empty(std::string_view file) {
  try {
    return inspect_image(file);
  } catch (const BadImage&) {
    return {};
  }
}

}  // namespace

std::uint64_t ImageSample::checksum() const {
  std::uint64_t sum = 0;
  for (const auto& [image, own] : checksums) sum = trainer::checksum("", sum ^ own);
  return sum;
}

ImageSample sample_images(const Dataset& dataset, std::size_t count, ReadAhead::Options reads) {
  constexpr std::size_t most_bytes = 64 << 20;
  count = std::min(count, dataset.size());
  const auto image_for = [&](std::size_t draw) { return shuffled_image(draw, dataset.size(), 0, 0); };

  ImageSample sample;
  ImageCosts& costs = sample.costs;
  std::size_t drawn = 0, bytes = 0;
  const auto add = [&](const std::string& file) {
    sample.checksums[image_for(drawn++)] = checksum(file);
    bytes += file.size();
    costs.mean_file_bytes = bytes / drawn;
    costs.largest_file_bytes = std::max(costs.largest_file_bytes, file.size());
    costs.costliest = std::ranges::max(costs.costliest, inspect_or_empty(file), {}, decoding_bytes);
  };

  // The first few files show how many reads at once there is memory for.
  constexpr std::size_t first = 4;
  const auto wants_more = [&] { return drawn < count && bytes < most_bytes; };
  while (wants_more() && drawn < first) add(read_or_empty(dataset, image_for(drawn)));
  if (!wants_more()) return sample;
  reads.threads = affordable_reads(reads.threads, costs.mean_file_bytes);
  reads.buffer_bytes = 1 << 20;
  ReadAhead files(reads);
  files.start(count - first,
              [&](std::size_t item) { return read_or_empty(dataset, image_for(first + item)); });
  while (wants_more()) add(files.take(drawn - first));
  return sample;
}

std::uint64_t image_checksum(const Dataset& dataset, std::size_t image) {
  return checksum(read_or_empty(dataset, image));
}

int affordable_reads(int wanted, std::size_t mean_file_bytes) {
  constexpr std::size_t most_bytes_in_flight = 16 << 20;
  return static_cast<int>(std::min<std::size_t>(wanted, 1 + most_bytes_in_flight / (mean_file_bytes + 1)));
}

}  // namespace trainer
