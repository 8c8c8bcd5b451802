#include "report/records/curve_options.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "support/text.hpp"

namespace trainer::report {
namespace {

/// Labels are listed by the title of their option's struct. Any other title comes after these.
std::size_t label_position(std::string_view title) {
  constexpr std::array titles{"Training", "Communication", "Model",       "Optimiser",
                              "Device",   "Data",          "Augmentation"};
  return std::ranges::find(titles, title) - titles.begin();
}

/// Returns the recorded value as a user would type it, or nothing if the option was at its default.
std::optional<std::string> non_default_value(const JsonFields& record, const AnyOption& option) {
  const std::string path = "config." + option.key();
  if (record.find(path) == nullptr) return std::nullopt;
  const std::string value = option.is_toggle() ? to_text(Setting(record.boolean(path))) : record.text(path);
  return value == to_text(option.setting()) ? std::nullopt : std::optional(value);
}

}  // namespace

const Config& default_config() {
  static const Config config(commands::all);
  return config;
}

std::map<std::string, std::string> read_training_settings(const JsonFields& record) {
  const Config& config = default_config();
  const std::array<const AnyOption*, 11> also_decisive{&config.model.name,
                                                       &config.model.stem,
                                                       &config.model.num_classes,
                                                       &config.model.init_weights,
                                                       &config.model.zero_init_residual,
                                                       &config.training.epochs,
                                                       &config.training.patience,
                                                       &config.validation.image_size,
                                                       &config.validation.crop,
                                                       &config.validation.test_flip,
                                                       &config.device.backend};
  std::map<std::string, std::string> settings;
  for (const auto& [title, option] : config.options()) {
    if (!option->declaration().effect.changes_result && std::ranges::count(also_decisive, option) == 0)
      continue;
    settings[option->flag().substr(2)] = non_default_value(record, *option).value_or(option->text());
  }
  // A record also holds what follows from other settings, which would show one difference twice.
  settings.erase("global-batch-size");
  if (!settings["lr"].empty()) settings["base-lr"].clear();
  if (settings["val-image-size"] == settings["image-size"]) settings["val-image-size"].clear();
  if (settings["val-crop"] == (settings["augment"] == "standard" ? "0.875" : "1"))
    settings["val-crop"].clear();
  const double* const ranks = std::get_if<double>(record.find("layout.ranks"));
  if (ranks != nullptr && *ranks > 0 && settings["warmup-start"] == to_text(Setting(1 / *ranks)))
    settings["warmup-start"].clear();
  return settings;
}

std::string describe_curve_options(const JsonFields& record, bool has_real_data) {
  return describe_curve_options(record, has_real_data, default_config().options());
}

std::string describe_curve_options(const JsonFields& record, bool has_real_data,
                                   std::span<const Listed<const AnyOption>> options) {
  const bool is_autotuned = record.boolean("config.autotune");
  std::map<std::size_t, std::string> labels_by_position;
  for (const auto& [title, option] : options) {
    const CurveLabel& label = option->declaration().effect.curve;
    if (label.describe == nullptr) continue;
    if (label.applies == CurveLabel::Applies::on_real_data && !has_real_data) continue;
    if (label.applies == CurveLabel::Applies::unless_autotuned && is_autotuned) continue;
    if (const std::optional<std::string> value = non_default_value(record, *option)) {
      std::string& labels = labels_by_position[label_position(title)];
      labels = join({labels, label.describe(*value)}, ", ");
    }
  }
  std::string all_labels;
  for (const auto& [position, labels] : labels_by_position) all_labels = join({all_labels, labels}, ", ");
  return all_labels;
}

}  // namespace trainer::report
