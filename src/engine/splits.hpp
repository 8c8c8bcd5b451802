#pragma once

#include <optional>

#include "comm/job.hpp"
#include "config/config.hpp"
#include "data/image_sample.hpp"
#include "engine/watchdog.hpp"

namespace trainer {

/// Rank 0 reads at most this many training images at start-up.
inline constexpr std::size_t sampled_training_images = 8192;

struct Splits {
  std::optional<Dataset>
      training;  ///< It is empty in `eval` and `predict`, and in a benchmark on random data.
  std::optional<Dataset> validation;
  ImageCosts costs;                     ///< These are the higher of the two splits'.
  std::uint64_t training_checksum = 0;  ///< It is that of the training split's ImageSample, on rank 0.

  ReadAhead::Options reads;

  /// Returns the split whose classes count. There must be images.
  const Dataset& first() const { return (training ? training : validation).value(); }
  std::size_t images() const {
    return (training ? training->size() : 0) + (validation ? validation->size() : 0);
  }
};

struct SplitRequest {
  const Config& config;
  const ReadAhead::Options& read_ahead;
  const Job& job;
  Watchdog& watchdog;
};

/// Collective. Rank 0 lists the folders and shares the index, so a parallel file system sees one walk
/// however many ranks there are. Stages them if asked to, except in a dry run. Throws SharedError.
/// Validation takes training's classes, or else those of rank 0's `head`. Rank 0 warns of splits that look
/// like a mistake. --val-fraction divides the training split, or without one keeps that part of validation's.
Splits open_splits(const SplitRequest& request, const HeadClasses& head);

}  // namespace trainer
