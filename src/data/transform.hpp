// The geometry of torchvision's transforms. The pixels are the back end's work.
#pragma once

#include "data/loader.hpp"
#include "model/batch.hpp"
#include "support/random.hpp"

namespace trainer {

/// The part of an image that starts at (x, y) and has the sample's width and height, and what to do with it.
struct Crop {
  int x = 0;
  int y = 0;
  Sample sample;
};

Crop plan_crop(Transform transform, int width, int height, int image_size, Random& random);

}  // namespace trainer
