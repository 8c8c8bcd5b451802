#include "checkpoint/checkpoint.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "support/files.hpp"
#include "weights/integrity.hpp"
#include "weights/torch_file.hpp"

namespace trainer {

using Json = nlohmann::json;

// These names are the file format.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Score, loss, top1, top5, images)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LossScale, scale, good_steps, skipped_steps)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BatchSplit, batch_size, batches, ranks, warmup_ranks)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RunChange, steps, name, before, now)

void to_json(Json& json, const EpochSummary& epoch) {
  const auto scores = [](auto loss, auto top1, auto top5, long images) {
    return Json{{"loss", loss.value()}, {"top1", top1.value()}, {"top5", top5.value()}, {"images", images}};
  };
  json = {{"epoch", epoch.epoch},
          {"seconds", epoch.seconds},
          {"learning_rate", epoch.learning_rate},
          {"training", scores(epoch.train_loss, epoch.train_top1, epoch.train_top5, epoch.train_images)},
          {"validation_seconds", epoch.val_seconds.value_or(0)}};
  if (epoch.val_images)
    json["validation"] = scores(epoch.val_loss, epoch.val_top1, epoch.val_top5, *epoch.val_images);
  if (epoch.val_class_mean) json["validation_class_mean"] = *epoch.val_class_mean;
  if (epoch.image_size) json["image_size"] = *epoch.image_size;
  if (epoch.before_changes) json["before_changes"] = true;
  if (epoch.flops) json.update({{"flops", *epoch.flops}, {"node_seconds", epoch.node_seconds.value()}});
}

void from_json(const Json& json, EpochSummary& epoch) {
  epoch = {json.at("epoch"), json.at("seconds"), json.at("learning_rate")};
  const auto scores = [](const Json& of) {
    return std::tuple<double, double, double, long>(of.at("loss"), of.at("top1"), of.at("top5"),
                                                    of.at("images"));
  };
  std::tie(epoch.train_loss, epoch.train_top1, epoch.train_top5, epoch.train_images) =
      scores(json.at("training"));
  if (json.contains("validation")) {
    std::tie(epoch.val_loss, epoch.val_top1, epoch.val_top5, epoch.val_images) =
        scores(json.at("validation"));
    epoch.val_seconds = json.value("validation_seconds", 0.0);
  }
  if (const int size = json.value("image_size", 0); size > 0) epoch.image_size = size;
  if (json.contains("validation_class_mean"))
    epoch.val_class_mean = json.at("validation_class_mean").get<double>();
  if (json.contains("before_changes")) epoch.before_changes = true;
  if (const double flops = json.value("flops", 0.0); flops > 0) {
    epoch.flops = flops;
    epoch.node_seconds = json.at("node_seconds").get<double>();
  }
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(RunState, run, init_weights, first_weights, steps,
                                                earlier_epochs, epochs, image_size, position, score, seconds,
                                                node_seconds, learning_rate, skipped_images, loss_scale,
                                                warms_up_average, changes, recipe)

namespace {

constexpr const char* format_version = "1";
constexpr const char* version_key = "checkpoint_version";
constexpr const char* state_key = "checkpoint_state";
constexpr const char* split_key = "deal";
/// This is twice the state of the largest model and head.
constexpr std::size_t largest_checkpoint_mebibytes = 64 << 10;

/// A run that was not tuned has zeros and empty names.
Json tuning_to_json(const std::optional<Tuning>& tuning) {
  return {{"fusion_threshold_mb", tuning ? tuning->fusion_threshold_mb : 0},
          {"allreduce_algorithm", tuning ? name_of(tuning->algorithm) : ""},
          {"ranks", tuning ? tuning->ranks : 0},
          {"backend", tuning ? name_of(tuning->backend) : ""}};
}

/// A choice that this version does not know counts as none, and the run is tuned again.
std::optional<Tuning> tuning_from_json(const Json& json) {
  const auto algorithm = parse_enum<AllreduceAlgorithm>(json.value("allreduce_algorithm", ""));
  const auto backend = parse_enum<BackendKind>(json.value("backend", ""));
  if (!algorithm || !backend) return std::nullopt;
  return Tuning{json.at("fusion_threshold_mb"), *algorithm, json.at("ranks"), *backend};
}

/// The metadata's own checksum comes first, so that damage is never mistaken for another run's file.
Metadata open_checkpoint(const std::filesystem::path& path, const ModelCard& card) {
  const auto refuse = [&](const std::string& what) {
    return InputError(
        fmt::format("{} is {}. It was left as it is; move it away or choose another "
                    "--checkpoint-format",
                    path.string(), what));
  };
  if (begins_as_torch_file(path)) throw refuse("a PyTorch pickle, whose name does not say its epoch");
  Metadata metadata = read_safetensors_metadata(path);
  if (!metadata.contains(version_key) && !metadata.contains(state_key)) {
    throw refuse("not a checkpoint (to start from its weights, use --init-weights)");
  }
  verify_metadata_checksum(metadata);
  if (metadata[version_key] != format_version) {
    throw refuse(
        fmt::format("a checkpoint of format {}, which needs a newer trainer", metadata[version_key]));
  }
  if (metadata["model"] != card.model || metadata["num_classes"] != std::to_string(card.num_classes)) {
    throw refuse(fmt::format("a checkpoint of {} with {} classes, not of {} with {}", metadata["model"],
                             metadata["num_classes"], card.model, card.num_classes));
  }
  if (const std::string& stem = metadata.emplace("stem", "standard").first->second;
      stem != name_of(card.stem))
    throw refuse(fmt::format("a checkpoint with --stem {}, not {}", stem, name_of(card.stem)));
  for (const auto& [key, classes] : class_metadata(card.classes)) {
    if (metadata.emplace(key, classes).first->second != classes)
      throw refuse("a checkpoint of another list of classes");
  }
  return metadata;
}

}  // namespace

bool RunState::is_out_of_patience(const Config& config) const {
  const EpochSummary* const best = best_epoch(epochs);
  if (!config.training.patience() || position != 0 || best == nullptr) return false;
  const auto counts = [&](const EpochSummary& summary) {
    const bool was_smaller = summary.image_size && summary.image_size < config.data.image_size();
    return summary.epoch > best->epoch && !was_smaller;
  };
  return std::ranges::count_if(epochs, counts) >= config.training.patience();
}

bool RunState::is_finished(const Config& config) const {
  return epoch() >= config.training.epochs() || is_out_of_patience(config) ||
         (position == 0 && !epochs.empty() && epochs.back().reaches(config.training.target_accuracy()));
}

std::string serialize(const RunState& state) {
  Json json = state;
  json["tuning"] = tuning_to_json(state.tuning);
  json[split_key] = state.split;
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

RunState parse_run_state(const std::string& text) {
  try {
    const Json json = Json::parse(text);
    auto state = json.get<RunState>();
    state.node_seconds = json.value("node_seconds", state.seconds);
    state.tuning = tuning_from_json(json.value("tuning", Json::object()));
    json.at(split_key).get_to(state.split);
    return state;
  } catch (const Json::exception&) {
    throw MalformedFile("its state cannot be read");
  }
}

void write_checkpoint(const std::filesystem::path& path, const Network& network, const ModelCard& card,
                      Checkpoint checkpoint) {
  TensorExport tensors(network, at_training_size(card, checkpoint.state.image_size),
                       std::move(checkpoint.buffers), checkpoint.state.steps);
  TensorFile& file = tensors.file();
  file.metadata[version_key] = format_version;
  file.metadata[state_key] = serialize(checkpoint.state);
  add_tensors_checksum(file);
  add_metadata_checksum(file.metadata);
  write_safetensors(path, file);
}

std::optional<RunOrigin> peek_at_run(const std::filesystem::path& path) {
  try {
    if (begins_as_torch_file(path)) return RunOrigin{.began_in_script = true};
    const RunState state = parse_run_state(read_safetensors_metadata(path)[state_key]);
    return RunOrigin{state.run, state.earlier_epochs > 0};
  } catch (const InputError&) {
    return std::nullopt;
  }
}

RunState read_run_state(const std::filesystem::path& path, const ModelCard& card) {
  return parse_run_state(open_checkpoint(path, card)[state_key]);
}

Checkpoint read_checkpoint(const std::filesystem::path& path, const Network& network, const ModelCard& card) {
  const std::string state = open_checkpoint(path, card)[state_key];
  const std::string bytes = read_file(path, largest_checkpoint_mebibytes);
  TensorFile file = parse_safetensors(text_bytes(bytes));
  if (file.metadata[state_key] != state)
    throw InputError(path.string() + " changed while it was read; try again when it is complete");
  verify_tensors_checksum(file);
  Checkpoint checkpoint{parse_run_state(state)};
  for (const StateEntry& entry : state_entries) {
    if (entry.buffer == Buffer::weights || has_tensors(file, entry))
      checkpoint.buffers[entry.buffer] = import_tensors(network, file, entry);
  }
  return checkpoint;
}

}  // namespace trainer
