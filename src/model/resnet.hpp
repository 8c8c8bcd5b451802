#pragma once

#include <string>
#include <vector>

#include "model/network.hpp"

namespace trainer {

/// torchvision's bottleneck ResNet, with the stride on the 3x3 convolution.
struct ResNet {
  std::string name;
  std::vector<int> blocks;  ///< In each stage
  int width = 64;           ///< Channels of the stem and of the first stage's 3x3 convolutions
};

/// What --model accepts. "tiny" has every kind of layer at a thousandth of the cost, to try a set-up.
std::vector<ResNet> known_models();

/// Throws InputError for a name that is not known.
ResNet find_model(const std::string& name);

Network build_network(const ResNet& model, int image_size, int classes);

}  // namespace trainer
