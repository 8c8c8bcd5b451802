#pragma once

#include "data/holdout.hpp"
#include "data/image_sample.hpp"

namespace trainer {

struct SampledSplit {
  const Dataset& images;
  const ImageSample& sample;
};

/// Throws InputError if more than a few stray validation images are training images too, of this stage or the
/// earlier one. It compares all images of a pack, and the sample of a folder.
void require_no_overlap(const SampledSplit& training, const SampledSplit& validation,
                        const EarlierStage& earlier);

/// Returns SeenImages::trained for a stage that follows those of `earlier`.
Checksums sample_of_trained(const ImageSample& training, const Checksums& earlier);

}  // namespace trainer
