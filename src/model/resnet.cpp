#include "model/resnet.hpp"

#include "support/error.hpp"

namespace trainer {
namespace {

constexpr int bottleneck_expansion = 4;

Activation add_stem(NetworkBuilder& builder, const ResNet& model, Stem stem) {
  const int width = model.width;
  if (stem == Stem::small) return builder.conv("conv1", "bn1", builder.input(), {width, 3, 1, true, {}});
  if (model.variant == Variant::plain)
    return builder.max_pool(builder.conv("conv1", "bn1", builder.input(), {width, 7, 2, true, {}}));
  Activation x = builder.conv("conv1.0", "conv1.1", builder.input(), {width / 2, 3, 2, true, {}});
  x = builder.conv("conv1.3", "conv1.4", x, {width / 2, 3, 1, true, {}});
  return builder.max_pool(builder.conv("conv1.6", "bn1", x, {width, 3, 1, true, {}}));
}

Activation add_shortcut(NetworkBuilder& builder, Variant variant, const std::string& name, Activation input,
                        int channels, int stride) {
  if (stride == 1 && input.shape.channels == channels) return input;
  if (variant == Variant::plain)
    return builder.conv(name + ".0", name + ".1", input, {channels, 1, stride, false, {}});
  return builder.conv(name + ".1", name + ".2", stride == 1 ? input : builder.average_pool(input),
                      {channels, 1, 1, false, {}});
}

Activation add_block(NetworkBuilder& builder, const ResNet& model, const std::string& name, Activation input,
                     int width, int stride) {
  const int channels = model.block == Block::basic ? width : bottleneck_expansion * width;
  const Activation shortcut =
      add_shortcut(builder, model.variant, name + ".downsample", input, channels, stride);
  if (model.block == Block::basic) {
    const Activation x = builder.conv(name + ".conv1", name + ".bn1", input, {width, 3, stride, true, {}});
    return builder.conv(name + ".conv2", name + ".bn2", x, {channels, 3, 1, true, shortcut});
  }
  const int inner = width * model.widening;
  Activation x = builder.conv(name + ".conv1", name + ".bn1", input, {inner, 1, 1, true, {}});
  x = builder.conv(name + ".conv2", name + ".bn2", x, {inner, 3, stride, true, {}, model.groups});
  return builder.conv(name + ".conv3", name + ".bn3", x, {channels, 1, 1, true, shortcut});
}

}  // namespace

std::vector<ResNet> known_models() {
  return {{"resnet18", Block::basic, {2, 2, 2, 2}, 64},
          {"resnet26", Block::bottleneck, {2, 2, 2, 2}, 64},
          {"resnet34", Block::basic, {3, 4, 6, 3}, 64},
          {"resnet50", Block::bottleneck, {3, 4, 6, 3}, 64},
          {"resnet101", Block::bottleneck, {3, 4, 23, 3}, 64},
          {"resnet152", Block::bottleneck, {3, 8, 36, 3}, 64},
          {"wide_resnet50_2", Block::bottleneck, {3, 4, 6, 3}, 64, 2},
          {"wide_resnet101_2", Block::bottleneck, {3, 4, 23, 3}, 64, 2},
          {"resnet18d", Block::basic, {2, 2, 2, 2}, 64, 1, 1, Variant::d},
          {"resnet26d", Block::bottleneck, {2, 2, 2, 2}, 64, 1, 1, Variant::d},
          {"resnet34d", Block::basic, {3, 4, 6, 3}, 64, 1, 1, Variant::d},
          {"resnet50d", Block::bottleneck, {3, 4, 6, 3}, 64, 1, 1, Variant::d},
          {"resnet101d", Block::bottleneck, {3, 4, 23, 3}, 64, 1, 1, Variant::d},
          {"resnet152d", Block::bottleneck, {3, 8, 36, 3}, 64, 1, 1, Variant::d},
          {"resnet200d", Block::bottleneck, {3, 24, 36, 3}, 64, 1, 1, Variant::d},
          {"resnext50_32x4d", Block::bottleneck, {3, 4, 6, 3}, 64, 2, 32},
          {"resnext50d_32x4d", Block::bottleneck, {3, 4, 6, 3}, 64, 2, 32, Variant::d},
          {"resnext101_32x4d", Block::bottleneck, {3, 4, 23, 3}, 64, 2, 32},
          {"resnext101_32x8d", Block::bottleneck, {3, 4, 23, 3}, 64, 4, 32},
          {"resnext101_32x16d", Block::bottleneck, {3, 4, 23, 3}, 64, 8, 32},
          {"resnext101_64x4d", Block::bottleneck, {3, 4, 23, 3}, 64, 4, 64},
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
  Activation x = add_stem(builder, model, stem);
  for (std::size_t stage = 0; stage < model.blocks.size(); ++stage) {
    for (int block = 0; block < model.blocks[stage]; ++block) {
      const std::string name = "layer" + std::to_string(stage + 1) + "." + std::to_string(block);
      x = add_block(builder, model, name, x, model.width << stage, stage > 0 && block == 0 ? 2 : 1);
    }
  }
  return builder.head("fc", x, classes);
}

void freeze_stages(Network& network, int stages) {
  const std::string first_trained = "layer" + std::to_string(stages + 1) + ".";
  for (const Layer& layer : network.layers) {
    const auto* conv = std::get_if<ConvLayer>(&layer);
    if (conv != nullptr && conv->name.rfind(first_trained, 0) == 0)
      return network.freeze_before(conv->output.index);
  }
  network.freeze_backbone();
}

}  // namespace trainer
