#include "weights/foreign_card.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <regex>

#include "support/text.hpp"
#include "weights/class_list.hpp"
#include "weights/saved_settings.hpp"

namespace trainer {
namespace {

using Json = nlohmann::json;

class ForeignCardReader {
 public:
  ForeignCardReader(const Json& settings, ModelCard& card) : settings_(settings), card_(card) {}

  OpenQuestions read() {
    require_same_architecture();
    if (card_.num_classes > 0) read_classes();
    read_normalization();
    read_interpolation();
    read_size();
    read_crop();
    return questions_;
  }

 private:
  Json get(const char* key) const { return settings_.value(key, Json()); }
  /// Returns the first of the keys that is there, or else the last.
  const char* either(const char* key, const char* other) const {
    return settings_.contains(key) ? key : other;
  }
  bool is_other_than(const char* key, const Json& usual) const {
    return settings_.value(key, usual) != usual;
  }

  std::string shown(const char* key) const {
    return fmt::format("{} {:.100}", key, get(key).dump(-1, ' ', true, Json::error_handler_t::replace));
  }

  void refuse_if(bool differs, const char* key) const {
    if (differs)
      throw MalformedFile(fmt::format("it comes with {}, which only resembles {}", shown(key), card_.model));
  }

  void require_same_architecture() const {
    // A script's name for its model may be anything, so only those of known look-alikes count.
    const std::regex look_alike(R"(resnetblur|blurpool|resnetaa|_lpf|antialiased|caffe\b|dilated)",
                                std::regex::icase);
    for (const char* key : {"arch", "architecture", "model_name"})
      refuse_if(std::regex_search(shown(key), look_alike), key);
    // These are timm's names, present and past, with a tag.
    const std::regex same(
        fmt::format(R"re(architecture "((tv|ssl|swsl|gluon|ig)_)?({}|resnet)(_v1b)?(\..*)?")re",
                    replace_all(card_.model, {{"resnet", "resnet[-_ ]?"}})),
        std::regex::icase);
    refuse_if(get("architecture").is_string() && !std::regex_match(shown("architecture"), same),
              "architecture");
    for (const char* key : {"act_layer", "aa_layer", "norm_layer", "output_stride", "block_args"})
      refuse_if(get("model_args").contains(key), "model_args");
    for (const char* key : {"downsample_in_first_stage", "downsample_in_bottleneck"})
      refuse_if(get(key) == true, key);
    // A backbone's settings may describe the larger model around it.
    if (card_.num_classes == 0 && is_other_than("model_type", "resnet")) return;
    refuse_if(is_other_than("hidden_act", "relu"), "hidden_act");
    refuse_if(card_.num_classes > 0 && shown("global_pool").find("max") != std::string::npos, "global_pool");
  }

  void read_classes() {
    for (const std::string key : class_keys) {
      const Json list = get(key.c_str());
      if (!list.is_structured() || list.empty()) continue;
      std::vector<std::string> names =
          class_names_in(list, key.starts_with("id") || key.starts_with("index"));
      // Scripts use these two words for other things too.
      if ((key == "labels" || key == "names") &&
          (std::ssize(names) != card_.num_classes || !list.front().is_string()))
        continue;
      // This is what transformers calls classes that nobody has named.
      if (!names.empty() && names.front() == "LABEL_0") continue;
      if (names.empty() || std::ssize(names) > card_.num_classes) {
        questions_["--classes"] =
            fmt::format("a {} that does not name its {} outputs from 0", key, card_.num_classes);
      } else {
        card_.classes = std::move(names);
      }
      return;
    }
  }

  void read_channels(const char* flag, const char* key, float least, PerChannel& channels) {
    if (!get(key).is_array()) return;
    if (const std::optional<PerChannel> stated = channels_in(get(key), least)) {
      channels = *stated;
    } else {
      questions_[flag] = shown(key);
    }
  }

  void read_normalization() {
    Preprocessing& pixels = card_.preprocessing;
    if (get("do_normalize") == false) {
      pixels = {{0, 0, 0}, {1, 1, 1}};
    } else {
      read_channels("--mean", either("image_mean", "mean"), 0, pixels.mean);
      read_channels("--std", either("image_std", "std"), least_deviation, pixels.deviation);
    }
    if (get("do_rescale") == false) questions_["--std"] = shown("do_rescale");
    if (const Json factor = get("rescale_factor");
        factor.is_number() && std::abs(255 * factor.get<double>() - 1) > 1e-3)
      questions_["--std"] = shown("rescale_factor");
  }

  void read_interpolation() {
    const char* const key = either("resample", "interpolation");
    // The numbers are Pillow's.
    if (const Json filter = get(key); filter == "bicubic" || filter == 3) {
      card_.preprocessing.interpolation = Interpolation::bicubic;
    } else if (!filter.is_null() && filter != "bilinear" && filter != 2) {
      questions_["--interpolation"] = shown(key);
    }
  }

  void read_size() {
    // A single input_size is usually the width of a classifier.
    const char* const key = get("input_size").is_array() ? "input_size" : either("image_size", "img_size");
    Json side = get(key);
    if (side.is_null()) return;
    if (side.is_array() && side.size() > 1 && side.back() == side[side.size() - 2]) side = Json(side.back());
    if (side.is_number_integer() && side >= 8 && side <= 4096) {
      card_.image_size = card_.validation.image_size = side;
    } else {
      questions_["--image-size"] = shown(key);
    }
  }

  void read_crop() {
    const Json share = get("crop_pct");
    if (share.is_null()) return;
    if (get("crop_mode") == "squash" && share == 1) {
      card_.validation.crop = 1;
    } else if (!is_other_than("crop_mode", "center") && share.is_number() && share >= 0.1 && share <= 1) {
      // Our crop of 1 would squash the image, and this one takes its whole shorter side.
      card_.validation.crop = std::min(share.get<double>(), 0.9999);
    } else {
      questions_["--val-crop"] = shown("crop_pct") + " and " + shown("crop_mode");
    }
  }

  const Json& settings_;
  ModelCard& card_;
  OpenQuestions questions_;
};

}  // namespace

OpenQuestions read_foreign_card(const Json& settings, ModelCard& card) {
  return ForeignCardReader(settings, card).read();
}

}  // namespace trainer
