#include "weights/saved_settings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstring>
#include <regex>

#include "support/files.hpp"
#include "support/text_file.hpp"

namespace trainer {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr int deepest_setting = 3;
constexpr std::size_t longest_key = 100;

std::string as_key(std::string_view text) {
  std::string key(text.substr(0, longest_key));
  for (char& c : key) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return key;
}

bool is_setting(const std::string& key) {
  return std::ranges::count(class_keys, key) + std::ranges::count(other_setting_keys, key) > 0;
}

/// Other dicts hold such things as scores, whose `mean` is not that of the pixels.
bool may_hold_settings(const std::string& key) {
  constexpr std::array words{"arg",  "cfg",   "conf", "param", "opt",       "setting", "meta",
                             "info", "extra", "data", "norm",  "transform", "preproc"};
  return !key.starts_with("optim") &&
         std::ranges::any_of(words, [&](const char* word) { return key.find(word) != std::string::npos; });
}

/// Converts a pickle's objects, which may share their parts and so be far larger than their file.
class PickleConverter {
 public:
  /// Keeps only the entries that are settings or may hold some.
  Json settings(const PickleObject& dict, int depth) {
    Json kept = Json::object();
    if (dict.kind != PickleObject::Kind::dict || depth > deepest_setting) return kept;
    for (std::size_t i = 0; i < dict.items.size(); i += 2) {
      const std::string key = as_key(dict.at(i).text);
      count(dict.at(i));
      if (is_setting(key)) {
        kept[key] = value(dict.at(i + 1), 0);
      } else if (may_hold_settings(key)) {
        if (Json inner = settings(dict.at(i + 1), depth + 1); !inner.empty()) kept[key] = std::move(inner);
      }
    }
    return kept;
  }

 private:
  Json value(const PickleObject& object, int depth) {
    using enum PickleObject::Kind;
    count(object);
    if (object.kind == integer) return object.integer;
    if (object.kind == real) return object.real;
    if (object.kind == text) return object.text;
    if (object.kind == none || depth == 2) return nullptr;
    if (object.kind == dict) {
      Json entries = Json::object();
      for (std::size_t i = 0; i < object.items.size(); i += 2) {
        const PickleObject& key = object.at(i);
        count(key);
        entries[key.kind == integer ? std::to_string(key.integer) : std::string(key.text)] =
            value(object.at(i + 1), depth + 1);
      }
      return entries;
    }
    if (object.kind != list) return Json::array({nullptr});
    Json items = Json::array();
    for (const PickleObject* item : object.items) items.push_back(value(*item, depth + 1));
    return items;
  }

  void count(const PickleObject& object) {
    constexpr std::size_t most_mebibytes = 512;
    bytes_ += 2 * sizeof(Json) + object.text.size();
    if (bytes_ > most_mebibytes << 20)
      throw MalformedFile(fmt::format("its saved settings are past the limit of {} MiB", most_mebibytes));
  }

  std::size_t bytes_ = 0;
};

void flatten_settings(const Json& object, int depth, Json& flat) {
  if (!object.is_object() || depth > deepest_setting) return;
  for (const auto& [name, value] : object.items()) {
    const bool is_blank = value.is_null() || (value.is_string() && value.get<std::string_view>().empty());
    if (!is_blank && is_setting(as_key(name))) flat.emplace(as_key(name), value);
  }
  for (const auto& [name, value] : object.items()) {
    if (may_hold_settings(as_key(name))) flatten_settings(value, depth + 1, flat);
  }
}

/// Copying and comparing JSON recurse, so what lies deeper than any setting is left out.
void prune(Json& value, int levels) {
  if (!value.is_structured()) return;
  if (levels == 0) value.clear();
  for (Json& inner : value) prune(inner, levels - 1);
}

/// Returns an empty object if there is no such file.
Json read_json_object(const fs::path& path) {
  constexpr std::size_t most_mebibytes = 256;
  if (std::error_code missing; !fs::exists(path, missing)) return Json::object();
  Json json = parse_setting(plain_text(read_file(path, most_mebibytes), path));
  if (json.is_object()) return json;
  throw InputError(
      fmt::format("{}, which lies beside the weights, is cut short or is not JSON; mend it or move it away",
                  path.string()));
}

/// Translates the sizes of transformers' image processors into timm's terms.
Json processor_settings(Json processor) {
  const auto side = [&](const char* key) {
    Json size = processor.value(key, Json());
    if (!size.is_object()) return size;
    return size.value("shortest_edge", size.value("height", Json()));
  };
  const Json size = side("size"), crop_size = side("crop_size");
  if (!size.is_number()) return settings_in(processor);
  processor["image_size"] = size;
  if (crop_size.is_number() && processor.value("do_center_crop", Json()) != false) {
    // The half keeps the resized side whole when it is rounded down.
    processor.update(
        {{"image_size", crop_size}, {"crop_pct", crop_size.get<double>() / (size.get<double>() + 0.5)}});
  } else if (size >= 384 || processor["size"].contains("height")) {
    processor.update({{"crop_pct", 1}, {"crop_mode", "squash"}});
  }
  return settings_in(processor);
}

}  // namespace

Json settings_in(const PickleObject& root) {
  Json settings = settings_in(PickleConverter().settings(root, 0));
  // In a pickle this is a script's own word for its model, as `arch` is, and not one of timm's names.
  if (settings.contains("architecture")) settings["arch"] = settings["architecture"];
  settings.erase("architecture");
  return settings;
}

Json settings_in(const TensorFile& file) {
  Json root = Json::object();
  for (const auto& [key, text] : file.metadata) root[key] = parse_setting(text);
  const std::regex statistic(R"((?:^|[._])(mean|std)$)");
  for (const auto& [name, tensor] : file.tensors) {
    PerChannel values{};
    std::smatch match;
    if (tensor.dtype != "F32" || tensor.bytes.size() != sizeof values || name.size() > longest_key ||
        name.ends_with("running_mean") || !std::regex_search(name, match, statistic))
      continue;
    std::memcpy(values.data(), tensor.bytes.data(), sizeof values);
    root.emplace(match[1], values);
  }
  return settings_in(root);
}

Json settings_in(const Json& root) {
  Json flat = Json::object();
  flatten_settings(root, 0, flat);
  return flat;
}

Json settings_beside(const fs::path& weights, int outputs) {
  // The hub's cache has links to nameless files, and users make links to those links.
  fs::path path = weights;
  for (std::error_code error; !fs::exists(path.parent_path() / "config.json", error) &&
                              !fs::exists(path.parent_path() / "preprocessor_config.json", error) &&
                              fs::is_symlink(path, error);)
    path = path.parent_path() / fs::read_symlink(path);

  const bool has_hubs_name = path.filename() == "model.safetensors" || path.filename() == "pytorch_model.bin";
  Json settings = Json::object();
  try {
    settings = processor_settings(read_json_object(path.parent_path() / "preprocessor_config.json"));
    settings.update(settings_in(read_json_object(path.parent_path() / "config.json")));
  } catch (const InputError&) {
    if (has_hubs_name) throw;
    return Json::object();
  }
  const auto lists_outputs = [&](const char* key) {
    return settings.contains(key) && std::ssize(settings[key]) == outputs;
  };
  const bool fits = settings.contains("num_classes")
                        ? settings["num_classes"] == outputs
                        : settings.contains("architecture") || std::ranges::any_of(class_keys, lists_outputs);
  return has_hubs_name || fits ? settings : Json::object();
}

Json parse_setting(std::string_view text) {
  Json value = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  prune(value, 2 * deepest_setting);
  if (value.is_discarded()) return text;
  return value;
}

std::optional<PerChannel> channels_in(const Json& value, float least) {
  if (!value.is_array() || (value.size() != 1 && value.size() != 3)) return std::nullopt;
  PerChannel channels{};
  for (std::size_t channel = 0; channel < channels.size(); ++channel) {
    const Json& number = value[channel % value.size()];
    if (!number.is_number() || !(number >= 0 && number <= 1) || number.get<float>() < least)
      return std::nullopt;
    channels[channel] = number;
  }
  return channels;
}

}  // namespace trainer
