// Computes the geometry of torchvision's transforms. The back end resamples the pixels.
#pragma once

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

Crop plan_crop(Transform transform, int width, int height, int image_size, Random& random);

}  // namespace trainer
