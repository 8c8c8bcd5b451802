#include "cli/config_parser.hpp"

#include <fmt/format.h>

#include "checkpoint/checkpoint_names.hpp"
#include "data/storage/file_names.hpp"
#include "data/storage/tree.hpp"
#include "record/record_json.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/paths.hpp"
#include "support/progress.hpp"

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
    if (option->declaration().path_use == use && !option->text().empty())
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
void warn_of_folders_among_classes(const Config& config) {
  const std::string& split = config.data.train_dir();
  std::vector<GivenPath> folders{
      {config.checkpoints.format.flag(), fs::path(config.checkpoints.format()).parent_path()},
      {config.output.log_dir.flag(), config.output.log_dir()}};
  if (config.output.record().empty())
    folders.push_back({config.output.results_dir.flag(), config.output.results_dir()});
  for (const auto& [flag, folder] : folders) {
    if (folder.empty() || !is_within(folder, split)) continue;
    const fs::path top = *resolve_path(folder).lexically_relative(resolve_path(split)).begin();
    if (is_ignored(top.native())) continue;
    print_warning(fmt::format(
        "{} makes the folder {} in {}, where a resumed run would take it for a class; point it elsewhere",
        flag, top.string(), split));
  }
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
  if (config.command == Command::train) {
    require_apart_from_checkpoints(config, outputs);
    warn_of_folders_among_classes(config);
  }
  require_own_record(config);
  for (const GivenPath& output : outputs) require_writable(output.path, output.flag);
}

}  // namespace trainer
