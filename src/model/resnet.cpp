#include "model/resnet.hpp"

#include "support/error.hpp"

namespace trainer {
namespace {

constexpr int bottleneck_expansion = 4;

Activation add_stem(NetworkBuilder& builder, Stem stem, int width) {
  if (stem == Stem::small) return builder.conv("conv1", "bn1", builder.input(), {width, 3, 1, true, {}});
  return builder.max_pool(builder.conv("conv1", "bn1", builder.input(), {width, 7, 2, true, {}}));
}

Activation add_block(NetworkBuilder& builder, const ResNet& model, const std::string& name, Activation input,
                     int width, int stride) {
  const int channels = model.block == Block::basic ? width : bottleneck_expansion * width;
  Activation shortcut = input;
  if (stride != 1 || input.shape.channels != channels) {
    shortcut =
        builder.conv(name + ".downsample.0", name + ".downsample.1", input, {channels, 1, stride, false, {}});
  }
  if (model.block == Block::basic) {
    const Activation x = builder.conv(name + ".conv1", name + ".bn1", input, {width, 3, stride, true, {}});
    return builder.conv(name + ".conv2", name + ".bn2", x, {channels, 3, 1, true, shortcut});
  }
  const int inner = width * model.widening;
  Activation x = builder.conv(name + ".conv1", name + ".bn1", input, {inner, 1, 1, true, {}});
  x = builder.conv(name + ".conv2", name + ".bn2", x, {inner, 3, stride, true, {}});
  return builder.conv(name + ".conv3", name + ".bn3", x, {channels, 1, 1, true, shortcut});
}

}  // namespace

std::vector<ResNet> known_models() {
  return {{"resnet18", Block::basic, {2, 2, 2, 2}, 64},
          {"resnet34", Block::basic, {3, 4, 6, 3}, 64},
          {"resnet50", Block::bottleneck, {3, 4, 6, 3}, 64},
          {"resnet101", Block::bottleneck, {3, 4, 23, 3}, 64},
          {"resnet152", Block::bottleneck, {3, 8, 36, 3}, 64},
          {"wide_resnet50_2", Block::bottleneck, {3, 4, 6, 3}, 64, 2},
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
      x = add_block(builder, model, name, x, model.width << stage, stage > 0 && block == 0 ? 2 : 1);
    }
  }
  return builder.head("fc", x, classes);
}

}  // namespace trainer
