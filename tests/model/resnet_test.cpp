#include <gtest/gtest.h>

#include "model/resnet.hpp"

namespace trainer {
namespace {

TEST(ResNet50, HasTorchvisionsSize) {
  const Network network = build_network(find_model("resnet50"), 224, 1000);
  EXPECT_EQ(network.learned_parameters(), 25'557'032U);
  EXPECT_NEAR(network.training_flops(), 24.3e9, 0.05e9);
}

TEST(OtherResNets, HaveTorchvisionsSizes) {
  EXPECT_EQ(build_network(find_model("resnet18"), 224, 1000).learned_parameters(), 11'689'512U);
  EXPECT_EQ(build_network(find_model("resnet101"), 224, 1000).learned_parameters(), 44'549'160U);
}

TEST(SmallStem, KeepsFourTimesTheResolution) {
  EXPECT_EQ(build_network(find_model("resnet18"), 64, 200).head().input.shape.width, 2);
  EXPECT_EQ(build_network(find_model("resnet18"), 64, 200, Stem::small).head().input.shape.width, 8);
}

}  // namespace
}  // namespace trainer
