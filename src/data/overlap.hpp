#pragma once

#include "data/image_sample.hpp"

namespace trainer {

struct SampledSplit {
  const Dataset& images;
  const ImageSample& sample;
};

/// Warns if more than a few stray validation images are training images too.
void warn_of_overlap(const SampledSplit& training, const SampledSplit& validation);

}  // namespace trainer
