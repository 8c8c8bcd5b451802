#include "weights/card_metadata.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>
#include <limits>
#include <nlohmann/json.hpp>

#include "weights/safetensors.hpp"
#include "weights/saved_settings.hpp"

namespace trainer {
namespace {

/// JSON holds only Unicode, and a folder's name may be any bytes.
std::string exact_class_list(const std::vector<std::string>& classes) {
  std::vector<std::vector<unsigned char>> bytes;
  bytes.reserve(classes.size());
  for (const std::string& name : classes) bytes.emplace_back(name.begin(), name.end());
  return nlohmann::json(bytes).dump();
}

std::vector<std::string> classes_in(const Metadata& metadata) {
  try {
    if (!metadata.contains("class_bytes")) return nlohmann::json::parse(metadata.at("classes"));
    std::vector<std::string> classes;
    for (const std::vector<unsigned char> bytes : nlohmann::json::parse(metadata.at("class_bytes")))
      classes.emplace_back(bytes.begin(), bytes.end());
    return classes;
  } catch (const nlohmann::json::exception&) {
    throw MalformedFile("its metadata has impossible classes");
  }
}

std::string text_in(const Metadata& metadata, const char* key) {
  return metadata.contains(key) ? metadata.at(key) : "";
}

/// Leaves `value` alone if the key is absent, as it is in files that are older than the key.
template <typename Number>
void read_number(const Metadata& metadata, const char* key, Number least, Number most, Number& value) {
  if (!metadata.contains(key)) return;
  const std::string& text = metadata.at(key);
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !(value >= least && value <= most))
    throw MalformedFile(fmt::format("its metadata has an impossible {}", key));
}

template <typename List>
void read_list(const Metadata& metadata, const char* key, List& list) {
  try {
    if (metadata.contains(key)) nlohmann::json::parse(metadata.at(key)).get_to(list);
  } catch (const nlohmann::json::exception&) {
    throw MalformedFile(fmt::format("its metadata has an impossible {}", key));
  }
}

template <typename Choice>
void read_choice(const Metadata& metadata, const char* key, Choice& value) {
  if (!metadata.contains(key)) return;
  const std::optional<Choice> named = parse_enum<Choice>(metadata.at(key));
  if (!named) throw MalformedFile(fmt::format("its metadata has an impossible {}", key));
  value = *named;
}

void read_channels(const Metadata& metadata, const char* key, float least, PerChannel& value) {
  if (!metadata.contains(key)) return;
  const std::optional<PerChannel> channels = channels_in(parse_setting(metadata.at(key)), least);
  if (!channels) throw MalformedFile(fmt::format("its metadata has an impossible {}", key));
  value = *channels;
}

}  // namespace

Metadata card_metadata(const ModelCard& card) {
  Metadata metadata{{"format", "pt"},
                    {"model", card.model},
                    {"stem", name_of(card.stem)},
                    {"augment", name_of(card.augment)},
                    {"image_size", std::to_string(card.image_size)},
                    {"num_classes", std::to_string(card.num_classes)},
                    {"mean", fmt::format("{}", card.preprocessing.mean)},
                    {"std", fmt::format("{}", card.preprocessing.deviation)},
                    {"interpolation", name_of(card.preprocessing.interpolation)},
                    {"decode", name_of(card.decode)},
                    {"val_image_size", std::to_string(card.validation.image_size)},
                    {"val_crop", fmt::format("{}", card.validation.crop)},
                    {"test_flip", fmt::format("{}", card.validation.flips)}};
  if (const std::optional<Holdout>& holdout = card.seen.holdout) {
    metadata.insert({{"val_fraction", fmt::format("{}", holdout->fraction)},
                     {"val_fingerprint", std::to_string(holdout->fingerprint)},
                     {"val_checksums", nlohmann::json(holdout->contents).dump()},
                     {"val_places", nlohmann::json(holdout->places).dump()}});
    if (holdout->seed) metadata["val_seed"] = std::to_string(*holdout->seed);
  }
  if (!card.seen.trained.empty()) metadata["train_checksums"] = nlohmann::json(card.seen.trained).dump();
  if (card.grey_range) metadata["grey_range"] = fmt::format("{}", *card.grey_range);
  metadata.merge(class_metadata(card.classes));
  return metadata;
}

Metadata class_metadata(const std::vector<std::string>& classes) {
  const nlohmann::json names(classes);
  const std::string text = names.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  if (nlohmann::json::parse(text) == names) return {{"classes", text}};
  return {{"classes", text}, {"class_bytes", exact_class_list(classes)}};
}

bool is_card_metadata(const Metadata& metadata) {
  return metadata.contains("model") && metadata.contains("image_size") && metadata.contains("classes");
}

void read_card_metadata(const Metadata& metadata, ModelCard& card) {
  read_number(metadata, "image_size", 8, 4096, card.image_size);
  read_choice(metadata, "augment", card.augment);
  read_choice(metadata, "decode", card.decode);
  read_choice(metadata, "interpolation", card.preprocessing.interpolation);
  read_channels(metadata, "mean", 0, card.preprocessing.mean);
  read_channels(metadata, "std", least_deviation, card.preprocessing.deviation);
  card.classes = classes_in(metadata);

  card.validation = default_validation_input(card.image_size, card.augment);
  read_number(metadata, "val_image_size", 8, 4096, card.validation.image_size);
  read_number(metadata, "val_crop", 0.1, 1.0, card.validation.crop);
  card.validation.flips = text_in(metadata, "test_flip") == "true";

  if (metadata.contains("grey_range")) read_list(metadata, "grey_range", card.grey_range.emplace());
  read_list(metadata, "train_checksums", card.seen.trained);
  if (!metadata.contains("val_fraction")) return;
  Holdout& holdout = card.seen.holdout.emplace();
  read_number(metadata, "val_fraction", std::numeric_limits<double>::min(), 1.0, holdout.fraction);
  read_list(metadata, "val_checksums", holdout.contents);
  read_list(metadata, "val_places", holdout.places);
  if (metadata.contains("val_seed"))
    read_number(metadata, "val_seed", 0L, std::numeric_limits<long>::max(), holdout.seed.emplace());
  read_number<std::uint64_t>(metadata, "val_fingerprint", 0, std::numeric_limits<std::uint64_t>::max(),
                             holdout.fingerprint);
}

}  // namespace trainer
