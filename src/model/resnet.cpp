#include "model/resnet.hpp"

#include "support/error.hpp"

namespace trainer {
namespace {

constexpr int expansion = 4;

Activation add_bottleneck(NetworkBuilder& builder, const std::string& name, Activation input, int width,
                          int stride) {
  const int channels = expansion * width;
  Activation shortcut = input;
  if (stride != 1 || input.shape.channels != channels) {
    shortcut =
        builder.conv(name + ".downsample.0", name + ".downsample.1", input, {channels, 1, stride, false, {}});
  }
  Activation x = builder.conv(name + ".conv1", name + ".bn1", input, {width, 1, 1, true, {}});
  x = builder.conv(name + ".conv2", name + ".bn2", x, {width, 3, stride, true, {}});
  return builder.conv(name + ".conv3", name + ".bn3", x, {channels, 1, 1, true, shortcut});
}

}  // namespace

std::vector<ResNet> known_models() { return {{"resnet50", {3, 4, 6, 3}, 64}, {"tiny", {2, 1}, 8}}; }

ResNet find_model(const std::string& name) {
  std::string names;
  for (const ResNet& model : known_models()) {
    if (model.name == name) return model;
    names += (names.empty() ? "" : ", ") + model.name;
  }
  throw InputError("there is no model '" + name + "'; give --model one of " + names);
}

Network build_network(const ResNet& model, int image_size, int classes) {
  NetworkBuilder builder(image_size);
  Activation x = builder.conv("conv1", "bn1", builder.input(), {model.width, 7, 2, true, {}});
  x = builder.max_pool(x);
  for (std::size_t stage = 0; stage < model.blocks.size(); ++stage) {
    for (int block = 0; block < model.blocks[stage]; ++block) {
      const std::string name = "layer" + std::to_string(stage + 1) + "." + std::to_string(block);
      x = add_bottleneck(builder, name, x, model.width << stage, stage > 0 && block == 0 ? 2 : 1);
    }
  }
  return builder.head("fc", x, classes);
}

}  // namespace trainer
