// Finds the settings that other programs save with their weights. Whatever their form, they become one flat
// JSON object with the keys that are listed here, in lower case.
#pragma once

#include <array>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <string_view>

#include "model/preprocessing.hpp"
#include "weights/pickle.hpp"
#include "weights/safetensors.hpp"

namespace trainer {

/// A key that gives each class its number comes before those that only list them.
inline constexpr auto class_keys = std::to_array<const char*>(
    {"id2label",       "idx_to_class",  "idx2class",     "idx_to_label", "idx2label",      "id_to_label",
     "index_to_class", "id2class",      "class_to_idx",  "class2idx",    "class_to_index", "class_to_id",
     "class2id",       "class_indices", "label2id",      "label2idx",    "label_to_idx",   "label_to_id",
     "label_to_index", "class_map",     "class_mapping", "label_map",    "label_mapping",  "label_names",
     "class_names",    "classnames",    "class_labels",  "classes",      "categories",     "labels",
     "names"});

/// These are timm's, transformers', and those of common training scripts.
inline constexpr auto other_setting_keys = std::to_array<const char*>({"arch",
                                                                       "architecture",
                                                                       "model_name",
                                                                       "model_type",
                                                                       "model_args",
                                                                       "num_classes",
                                                                       "global_pool",
                                                                       "hidden_act",
                                                                       "downsample_in_first_stage",
                                                                       "downsample_in_bottleneck",
                                                                       "mean",
                                                                       "std",
                                                                       "image_mean",
                                                                       "image_std",
                                                                       "do_normalize",
                                                                       "do_rescale",
                                                                       "rescale_factor",
                                                                       "interpolation",
                                                                       "resample",
                                                                       "input_size",
                                                                       "image_size",
                                                                       "img_size",
                                                                       "crop_pct",
                                                                       "crop_mode"});

/// Returns those of a pickle's dict and the dicts within it, where the outermost value of a key counts. A
/// value that only Python could rebuild, such as a NumPy array, becomes a list with one null.
nlohmann::json settings_in(const PickleObject& root);
/// Returns those of the metadata, and a mean and a deviation that are kept as tensors.
nlohmann::json settings_in(const TensorFile& file);
/// Returns those of a JSON object and the objects within it.
nlohmann::json settings_in(const nlohmann::json& root);

/// Returns the settings of the config.json and preprocessor_config.json beside `weights`. A file with a name
/// of its own may share a folder with other models, so it gets only those that are for `outputs` classes.
/// Throws InputError.
nlohmann::json settings_beside(const std::filesystem::path& weights, int outputs);

/// Returns the value that a text spells in JSON, or else the text itself.
nlohmann::json parse_setting(std::string_view text);

/// This is the least that --std takes.
inline constexpr float least_deviation = 0.001F;
/// Returns nothing unless the value is a list of one number or three, from `least` to 1.
std::optional<PerChannel> channels_in(const nlohmann::json& value, float least);

}  // namespace trainer
