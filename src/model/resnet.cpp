#include "model/resnet.hpp"

#include "support/error.hpp"

namespace trainer {
namespace {

constexpr int bottleneck_expansion = 4;

Activation add_stem(NetworkBuilder& builder, Stem stem, int width) {
  if (stem == Stem::small) return builder.conv("conv1", "bn1", builder.input(), {width, 3, 1, true, {}});
  return builder.max_pool(builder.conv("conv1", "bn1", builder.input(), {width, 7, 2, true, {}}));
}

Activation add_block(NetworkBuilder& builder, Block block, const std::string& name, Activation input,
                     int width, int stride) {
  const int channels = block == Block::basic ? width : bottleneck_expansion * width;
  Activation shortcut = input;
  if (stride != 1 || input.shape.channels != channels) {
    shortcut =
        builder.conv(name + ".downsample.0", name + ".downsample.1", input, {channels, 1, stride, false, {}});
  }
  if (block == Block::basic) {
    const Activation x = builder.conv(name + ".conv1", name + ".bn1", input, {width, 3, stride, true, {}});
    return builder.conv(name + ".conv2", name + ".bn2", x, {channels, 3, 1, true, shortcut});
  }
  Activation x = builder.conv(name + ".conv1", name + ".bn1", input, {width, 1, 1, true, {}});
  x = builder.conv(name + ".conv2", name + ".bn2", x, {width, 3, stride, true, {}});
  return builder.conv(name + ".conv3", name + ".bn3", x, {channels, 1, 1, true, shortcut});
}

}  // namespace

std::vector<ResNet> known_models() {
  return {{"resnet18", Block::basic, {2, 2, 2, 2}, 64},
          {"resnet50", Block::bottleneck, {3, 4, 6, 3}, 64},
          {"resnet101", Block::bottleneck, {3, 4, 23, 3}, 64},
          {"tiny", Block::bottleneck, {2, 1}, 8},
          {"tiny-basic", Block::basic, {2, 1}, 8}};
}

ResNet find_model(const std::string& name) {
  std::string names;
  for (const ResNet& model : known_models()) {
    if (model.name == name) return model;
    names += (names.empty() ? "" : ", ") + model.name;
  }
  throw InputError("there is no model '" + name + "'; give --model one of " + names);
}

Network build_network(const ResNet& model, int image_size, int classes, Stem stem) {
  NetworkBuilder builder(image_size);
  Activation x = add_stem(builder, stem, model.width);
  for (std::size_t stage = 0; stage < model.blocks.size(); ++stage) {
    for (int block = 0; block < model.blocks[stage]; ++block) {
      const std::string name = "layer" + std::to_string(stage + 1) + "." + std::to_string(block);
      x = add_block(builder, model.block, name, x, model.width << stage, stage > 0 && block == 0 ? 2 : 1);
    }
  }
  return builder.head("fc", x, classes);
}

}  // namespace trainer
