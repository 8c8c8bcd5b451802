// Reads some of a split's files at start-up, to learn what only their bytes can tell: what they cost in
// memory, their range of values, and whether they are those of a checkpoint or of another split.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>

#include "data/dataset.hpp"
#include "data/images/decode.hpp"

namespace trainer {

struct ImageTraits {
  std::size_t mean_file_bytes = 0;
  std::size_t largest_file_bytes = 0;
  ImageHeader costliest;                ///< This is the image that takes the most memory to decode.
  std::optional<GreyRange> grey_range;  ///< It takes in all grey images of more than 8 bits.

  void include(const std::optional<GreyRange>& range);
};

struct ImageSample {
  std::map<std::size_t, std::uint64_t> checksums;  ///< The key is the image. A bad one counts as empty.
  ImageTraits traits;

  /// Checkpoints hold this number, so later versions must keep it, and the choice of images, as they are.
  std::uint64_t checksum() const;
};

/// Reads images from all over the split, until it has `count` of them or 64 MiB.
ImageSample sample_images(const Dataset& dataset, std::size_t count, ReadAhead::Options reads);

/// Returns `wanted`, or fewer if that many reads of such files would take much memory.
int affordable_reads(int wanted, std::size_t mean_file_bytes);
/// The same, for the size of a few of the split's files.
ReadAhead::Options affordable_reads(ReadAhead::Options wanted, const Dataset& dataset);

}  // namespace trainer
