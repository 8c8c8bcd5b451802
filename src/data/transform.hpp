// Computes the geometry of torchvision's transforms. The back end resamples the pixels.
#pragma once

#include <span>

#include "data/loader.hpp"
#include "model/batch.hpp"
#include "support/random.hpp"

namespace trainer {

/// A region that starts at (x, y) and has the sample's width and height. `sample` also says how to resize and
/// flip it.
struct Crop {
  int x = 0;
  int y = 0;
  Sample sample;
};

Crop plan_crop(const LoaderOptions& options, int width, int height, Random& random);

/// Returns the box of torchvision's RandomErasing, which is empty if it erases nothing.
Box plan_erasing(double probability, int image_size, Random& random);

/// Returns a batch's Mix as torchvision's MixUp or CutMix draws it, and mixes the samples' targets to match.
Mix plan_mixing(const Augmentation& augmentation, int image_size, std::span<Sample> samples, Random& random);

}  // namespace trainer
