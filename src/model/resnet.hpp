#pragma once

#include <array>
#include <string>
#include <vector>

#include "model/network.hpp"
#include "support/enum_names.hpp"

namespace trainer {

enum class Block {
  basic,       ///< Two 3x3 convolutions
  bottleneck,  ///< 1x1, 3x3 and 1x1 to four times the width, with the stride on the 3x3
};

enum class Stem {
  standard,  ///< 7x7 with stride 2, then a max pool
  small,     ///< 3x3 with stride 1 and no pool, for images of about 64 px
};
constexpr auto names_of(Stem /*tag*/) { return std::array{"standard", "small"}; }

/// ResNet-D (He et al., 2019) has three 3x3 convolutions for the 7x7, and averages a shortcut's input instead
/// of skipping pixels.
enum class Variant { plain, d };

/// One of torchvision's or timm's ResNets.
struct ResNet {
  std::string name;
  Block block = Block::bottleneck;
  std::vector<int> blocks;  ///< The number of blocks in each stage
  int width = 64;           ///< Channels of the stem and of the first stage's 3x3 convolutions
  int widening = 1;         ///< A wide ResNet has this many times the channels inside its bottlenecks.
  int groups = 1;           ///< A ResNeXt divides its bottlenecks' 3x3 convolutions into this many.
  Variant variant = Variant::plain;
};

/// Returns the models that --model accepts. The tiny ones cost a thousandth, which suits trying out a set-up.
std::vector<ResNet> known_models();

/// Throws InputError for a name that is not known.
ResNet find_model(const std::string& name);

Network build_network(const ResNet& model, int image_size, int classes, Stem stem = Stem::standard);

/// Freezes the stem and the first `stages` stages, or all that there are.
void freeze_stages(Network& network, int stages);

}  // namespace trainer
