#include "cli/config_parser.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <future>

#include "checkpoint/checkpoint_names.hpp"
#include "data/storage/file_names.hpp"
#include "data/storage/tree.hpp"
#include "record/record_json.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/paths.hpp"
#include "tools/inference/features.hpp"
#include "weights/weights_file.hpp"

namespace trainer {
namespace {

namespace fs = std::filesystem;

struct GivenPath {
  std::string flag;
  fs::path path;

  std::string describe() const { return fmt::format("{}, which is {}", path.string(), flag); }
};

std::vector<GivenPath> paths_of(const Config& config, PathUse use) {
  std::vector<GivenPath> paths;
  for (const auto& [title, option] : config.options()) {
    const bool is_standard_output = option == &config.output.predictions && option->text() == "-";
    if (option->declaration().path_use == use && !option->text().empty() && !is_standard_output)
      paths.push_back({option->flag(), option->text()});
  }
  return paths;
}

std::vector<GivenPath> input_files(const Config& config) {
  std::vector<GivenPath> inputs = paths_of(config, PathUse::input_file);
  for (const std::string& file : config.config_files) inputs.push_back({"--config", file});
  for (const GivenPath& split : paths_of(config, PathUse::input_split)) {
    inputs.push_back(split);
    for (const fs::path& labels : label_files(resolve_path(split.path)))
      inputs.push_back({"the place for the labels of " + split.flag, labels.lexically_normal()});
  }
  return inputs;
}

[[noreturn]] void refuse_output(const GivenPath& output, const std::string& victim) {
  throw InputError(fmt::format("{} would overwrite {}; name another file", output.flag, victim));
}

/// A split's links may lead anywhere, so any image that exists may be one of its own.
void require_no_image(const GivenPath& output, const Config& config) {
  const fs::path target = resolve_path(output.path);
  if (!has_image_extension(target.filename().string()) &&
      !has_image_extension(output.path.filename().string()))
    return;
  for (const GivenPath& split : paths_of(config, PathUse::input_split)) {
    if (std::error_code missing; fs::exists(target, missing) || is_within(target, split.path))
      refuse_output(output,
                    fmt::format("{}, which counts as an image of {}", output.path.string(), split.flag));
  }
}

void require_apart_from_checkpoints(const Config& config, const std::vector<GivenPath>& outputs) {
  const CheckpointNames names(config.checkpoints.format());
  for (const GivenPath& output : outputs) {
    if (names.includes(output.path) || is_within(names.of_epoch(1), output.path))
      refuse_output(output, fmt::format("{}, which --checkpoint-format needs", output.path.string()));
  }
  for (const GivenPath& input : input_files(config)) {
    // The run resumes from the checkpoint of an epoch, and then harms it only by deleting old ones.
    const bool is_safe = input.flag == config.model.init_weights.flag() && !config.checkpoints.keep() &&
                         !is_same_file(input.path, names.mid_epoch(0)) &&
                         !is_same_file(input.path, names.mid_epoch(1));
    if (!is_safe && names.includes(input.path))
      refuse_output({config.checkpoints.format.flag()}, input.describe());
  }
}

/// Such a folder would count as a class when the run is started again.
void require_no_folder_among_classes(const Config& config) {
  const std::string& split = config.data.train_dir();
  std::vector<GivenPath> folders;
  for (const auto& [flag, file] : paths_of(config, PathUse::output_file))
    folders.push_back({flag, file.parent_path()});
  if (config.command == Command::train) {
    folders.push_back(
        {config.checkpoints.format.flag(), fs::path(config.checkpoints.format()).parent_path()});
    folders.push_back({config.output.log_dir.flag(), config.output.log_dir()});
  }
  if (config.output.record().empty() && contains(commands::recording, config.command))
    folders.push_back({config.output.results_dir.flag(), config.output.results_dir()});
  for (const auto& [flag, folder] : folders) {
    if (split.empty() || folder.empty() || !is_within(folder, split)) continue;
    const fs::path top = *resolve_path(folder).lexically_relative(resolve_path(split)).begin();
    if (is_ignored(top.native())) continue;
    throw InputError(
        fmt::format("{} would make the folder {} in {}, where it would count as a class; point it elsewhere, "
                    "or start from another folder",
                    flag, top.string(), split));
  }
}

bool is_own_weights(const fs::path& path) {
  try {
    const Metadata metadata = read_safetensors_metadata(path);
    return is_card_metadata(metadata) && !metadata.contains("checkpoint_state");
  } catch (const MalformedFile&) {
    return false;
  }
}

/// An output may replace only an empty file, or an earlier one of its own kind.
void require_own_kind(const GivenPath& output, const Config& config) {
  if (std::error_code missing; !fs::is_regular_file(output.path, missing) || fs::is_empty(output.path))
    return;
  const OutputOptions& options = config.output;
  const auto starts_with = [&](std::string_view start) {
    return read_file_start(output.path, start.size()) == start;
  };
  const auto is_own = [&] {
    if (output.flag == options.record.flag()) return try_read_record(output.path).has_value();
    if (output.flag == options.timeline.flag())
      return starts_with(R"({"displayTimeUnit":"ms","traceEvents":[)");
    if (output.flag == options.mllog.flag()) return starts_with(":::MLLOG ");
    if (output.flag == options.confusion_matrix.flag()) return starts_with("class,images,top1,");
    if (output.flag == options.predictions.flag())
      return starts_with("file,label,prediction") || starts_with("file,class,probability");
    if (output.flag == options.features.flag()) return starts_with(FeatureCollector::signature());
    return is_own_weights(output.path);
  };
  if (is_own()) return;
  throw InputError(fmt::format(
      "{} would overwrite {}, which is not such a file of trainer's; remove it, or name another file",
      output.flag, output.path.string()));
}

/// A training's file also serves `bench` and `eval`, whose records must not take the place of its own.
void require_own_record(const Config& config) {
  const Option<std::string>& record = config.output.record;
  if (record().empty() || record.source().kind == Source::Kind::command_line) return;
  const std::string command = try_read_record(record()).value_or(Record()).command;
  if (command.empty() || command == name_of(config.command)) return;
  throw InputError(
      fmt::format("the record that --config names, {}, is that of trainer {}; give --record or --results-dir",
                  record(), command));
}

}  // namespace

void require_safe_outputs(const Config& config) {
  const std::vector<GivenPath> outputs = paths_of(config, PathUse::output_file);
  std::vector<GivenPath> taken = input_files(config);
  for (const GivenPath& log :
       {GivenPath{"standard output", "/proc/self/fd/1"}, {"standard error", "/proc/self/fd/2"}}) {
    if (std::error_code closed; fs::is_regular_file(log.path, closed))
      taken.push_back({log.flag, resolve_path(log.path)});
  }
  for (const GivenPath& output : outputs) {
    for (const GivenPath& other : taken) {
      if (is_same_file(output.path, other.path)) refuse_output(output, other.describe());
    }
    require_no_image(output, config);
    taken.push_back(output);
  }

  std::vector<GivenPath> all_outputs = paths_of(config, PathUse::output_folder);
  all_outputs.insert(all_outputs.end(), outputs.begin(), outputs.end());
  for (const GivenPath& output : outputs) {
    for (const GivenPath& other : all_outputs) {
      if (other.flag != output.flag && is_within(other.path, output.path))
        refuse_output(output, fmt::format("{}, a folder that {} needs", output.path.string(), other.flag));
    }
  }
  if (config.command == Command::train) require_apart_from_checkpoints(config, outputs);
  require_no_folder_among_classes(config);
  require_own_record(config);
  for (const GivenPath& output : outputs) {
    if (output.path == "-")
      throw InputError(fmt::format("{} cannot go to standard output; name a file", output.flag));
    if (output.flag == config.model.save_weights.flag() || output.flag == config.model.save_best.flag())
      require_weights_name(output.path, output.flag);
    require_own_kind(output, config);
    require_writable(output.path, output.flag);
  }
}

std::vector<std::unique_ptr<RunLock>> lock_outputs(const Config& config, const CpuSet& cpus) {
  if (config.training.dry_run()) return {};
  // Each may have to wait to be sure that its last owner is dead.
  std::vector<std::future<std::unique_ptr<RunLock>>> waiting;
  for (const auto& [flag, path] : paths_of(config, PathUse::output_file))
    waiting.push_back(std::async(std::launch::async, lock_output, path, flag, std::cref(cpus)));
  std::vector<std::unique_ptr<RunLock>> locks(waiting.size());
  std::ranges::transform(waiting, locks.begin(), [](auto& lock) { return lock.get(); });
  return locks;
}

}  // namespace trainer
