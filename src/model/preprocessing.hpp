// The CUDA library includes this as C++17.
#pragma once

#include <array>

namespace trainer {

enum class Interpolation { bilinear, bicubic };
constexpr auto names_of(Interpolation /*tag*/) { return std::array{"bilinear", "bicubic"}; }

/// A value for each of red, green and blue.
using PerChannel = std::array<float, 3>;

/// An image is resized with Pillow's filter of that name. A pixel p of channel c then enters the network as
/// (p / 255 - mean[c]) / deviation[c]. The defaults are those of torchvision's ImageNet weights.
struct Preprocessing {
  PerChannel mean{0.485F, 0.456F, 0.406F};
  PerChannel deviation{0.229F, 0.224F, 0.225F};
  Interpolation interpolation = Interpolation::bilinear;
};

}  // namespace trainer
