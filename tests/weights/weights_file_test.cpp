#include "weights/weights_file.hpp"

#include <gmock/gmock.h>

#include "model/initialize.hpp"
#include "support/folder.hpp"

namespace trainer {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class SavedWeights : public InFolder {
 protected:
  void SetUp() override {
    InFolder::SetUp();
    write_weights(ours, card, initial_weights(build_network(card), 0, LastScale::one), 0);
    const std::string bytes = read_weights_file(ours);
    write_safetensors(published, {parse_safetensors(text_bytes(bytes)).tensors, {}});
  }

  ModelCard with_config(std::string_view json) {
    write_file(folder / "config.json", json);
    return WeightsFile(published).card();
  }

  static std::string refusal_of(const std::filesystem::path& path) {
    return message_of<InputError>([&] { const WeightsFile file(path); });
  }

  ModelCard card{.model = "tiny",
                 .num_classes = 3,
                 .classes = {"x", "y", "z"},
                 .decode = Decode::pillow,
                 .preprocessing = {{0.1F, 0.2F, 0.3F}, {0.4F, 0.5F, 1}, Interpolation::bicubic}};
  std::filesystem::path ours = folder / "ours.safetensors", published = folder / "model.safetensors";
};

TEST_F(SavedWeights, KeepTheirOwnPreprocessingBesideAnyConfig) {
  write_file(folder / "config.json",
             R"({"num_classes": 3, "label_names": ["a", "b", "c"], "mean": [0, 0, 0]})");
  const ModelCard read = WeightsFile(ours).card();
  EXPECT_EQ(read.classes, card.classes);
  EXPECT_EQ(read.decode, Decode::pillow);
  EXPECT_EQ(read.preprocessing.mean, card.preprocessing.mean);
  EXPECT_EQ(read.preprocessing.deviation, card.preprocessing.deviation);
  EXPECT_EQ(read.preprocessing.interpolation, Interpolation::bicubic);
}

TEST_F(SavedWeights, FollowTimmsConfigThroughALink) {
  write_file(folder / "config.json",
             R"({"architecture": "tiny", "num_classes": 3, "label_names": ["a", "B", "c"],
      "pretrained_cfg": {"num_classes": 1000, "input_size": [3, 160, 160], "interpolation": "bicubic", "crop_pct": 0.95,
                         "crop_mode": "center", "mean": [0.5, 0.5, 0.25], "std": [0.5, 1.0, 0.5]}})");
  std::filesystem::create_directory(folder / "elsewhere");
  std::filesystem::create_symlink("../model.safetensors", folder / "elsewhere/link");
  const ModelCard read = WeightsFile(folder / "elsewhere/link").card();
  EXPECT_THAT(read.classes, ElementsAre("a", "B", "c"));
  EXPECT_EQ(read.validation.image_size, 160);
  EXPECT_EQ(read.validation.crop, 0.95);
  EXPECT_THAT(read.preprocessing.mean, ElementsAre(0.5, 0.5, 0.25));
  EXPECT_THAT(read.preprocessing.deviation, ElementsAre(0.5, 1, 0.5));
  EXPECT_EQ(read.preprocessing.interpolation, Interpolation::bicubic);
}

TEST_F(SavedWeights, FollowTransformersConfigs) {
  write_file(folder / "preprocessor_config.json",
             R"({"size": {"shortest_edge": 384}, "crop_pct": 0.875, "resample": 3, "do_normalize": false})");
  const ModelCard read =
      with_config(R"({"model_type": "resnet", "id2label": {"2": "a", "0": "b", "1": "c"}})");
  EXPECT_THAT(read.classes, ElementsAre("b", "c", "a"));
  EXPECT_EQ(read.validation.image_size, 384);
  EXPECT_EQ(read.validation.crop, 1);
  EXPECT_THAT(read.preprocessing.deviation, ElementsAre(1, 1, 1));
  EXPECT_EQ(read.preprocessing.interpolation, Interpolation::bicubic);
  EXPECT_THAT(with_config(R"({"id2label": {"0": "LABEL_0", "1": "LABEL_1", "2": "LABEL_2"}})").classes,
              IsEmpty());
}

TEST_F(SavedWeights, AreRefusedWithTheConfigOfALookAlike) {
  for (const char* json : {R"({"architecture": "resnetaa50"})", R"({"architecture": "tiny_gn"})",
                           R"({"downsample_in_bottleneck": true})", R"({"hidden_act": "silu"})",
                           R"({"global_pool": "max"})", R"({"model_args": {"output_stride": 8}})"})
    EXPECT_THAT(message_of<InputError>([&] { with_config(json); }), HasSubstr("only resembles tiny")) << json;
  EXPECT_THAT(message_of<InputError>([&] { with_config(R"({"architecture": )"); }), HasSubstr("is not JSON"));
}

TEST_F(SavedWeights, PassOverTheConfigOfAnotherModelInTheirFolder) {
  std::filesystem::rename(published, folder / "tuned");
  for (const char* json :
       {R"({"architecture": "vit", "num_classes": 2, "label_names": ["a", "b"]})", "// no JSON"}) {
    write_file(folder / "config.json", json);
    EXPECT_THAT(WeightsFile(folder / "tuned").card().classes, IsEmpty());
  }
}

TEST_F(SavedWeights, AreRefusedIfTheirEndWasNeverWritten) {
  for (const auto& [path, words] : {std::pair(ours, "fail their checksum"), {published, "ends in zeros"}}) {
    ASSERT_EQ(refusal_of(path), "");
    const auto size = std::filesystem::file_size(path);
    std::filesystem::resize_file(path, size - 4096);
    std::filesystem::resize_file(path, size);
    EXPECT_THAT(refusal_of(path), HasSubstr(words));
  }
}

TEST(WeightsName, MayNotPromiseAnotherFormat) {
  for (const char* name : {"m.onnx", "m.PT", "m.pth.tar", "pytorch_model.bin"})
    EXPECT_THROW(require_weights_name(name, "FILE"), InputError) << name;
  for (const char* name : {"m.safetensors", "m", "lr0.1", "a.onnx/m.st"})
    EXPECT_NO_THROW(require_weights_name(name, "FILE")) << name;
}

}  // namespace
}  // namespace trainer
