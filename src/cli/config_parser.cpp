#include "cli/config_parser.hpp"

#include <fmt/format.h>

#include "config/conflicts.hpp"
#include "launch/slurm.hpp"
#include "support/environment.hpp"

namespace trainer {
namespace {

std::optional<double> number_in(const char* variable, double most, const char* expected) {
  const std::optional<std::string> text = environment(variable);
  if (!text) return std::nullopt;
  if (const std::optional<double> number = syntax::parse_number<double>(*text, {0, most})) return number;
  syntax::refuse(variable, *text, fmt::format("give {}, or unset it", expected));
}

/// Takes HOROVOD_TIMELINE, HOROVOD_FUSION_THRESHOLD and HOROVOD_AUTOTUNE for the flags that were not given.
/// horovodrun passes on its own options in them. Throws InputError.
void apply_horovod_variables(Config& config) {
  constexpr double megabyte = 1 << 20;
  if (auto& threshold = config.communication.fusion_threshold_mb; !threshold.is_given()) {
    // It counts as given, so that --autotune leaves it alone.
    if (const auto bytes = number_in("HOROVOD_FUSION_THRESHOLD", 4096 * megabyte, "bytes, up to 4 GiB"))
      threshold.parse(to_text(*bytes / megabyte), {Source::Kind::environment});
  }
  if (!config.device.autotune.is_given())
    config.device.autotune.set(number_in("HOROVOD_AUTOTUNE", 1e9, "1 or 0").value_or(0) > 0);
  // DYNAMIC names no file. It leaves the timeline to a call in the user's script.
  const std::string timeline = environment("HOROVOD_TIMELINE").value_or("");
  if (!config.output.timeline.is_given() && timeline != "DYNAMIC") config.output.timeline.set(timeline);
}

/// A training's file also serves to benchmark, evaluate or check that training.
std::vector<std::string> flags_of_training() {
  const Config training(Command::train);
  std::vector<std::string> flags;
  for (const auto& [title, option] : training.options()) flags.push_back(option->flag());
  return flags;
}

void fill_if_empty(Option<std::string>& option, const std::string& value) {
  if (option().empty()) option.set(value);
}

}  // namespace

ConfigParser::ConfigParser(Command command, const std::string& description, const std::string& examples,
                           const OwnHelp& own_help)
    : config_(command), flags_(fmt::format("trainer {}", name_of(command)), description, examples) {
  if (command != Command::allreduce) flags_.accept_config_files(flags_of_training());
  for (const auto& [title, option] : config_.options()) {
    if (const auto help = own_help.find(option->flag()); help != own_help.end()) {
      flags_.add(title, *option, help->second);
    } else {
      flags_.add(title, *option);
    }
    if (option == &config_.device.backend) add_no_cuda();
  }
  if (contains(commands::inference, command)) add_batch_size_alias();
}

bool ConfigParser::parse(const Arguments& arguments) {
  if (!flags_.parse(arguments)) return false;
  if (contains(commands::stepping, config_.command)) apply_horovod_variables(config_);
  resolve_conflicts(config_);
  fill_in_defaults();
  require_inputs(config_);
  config_.config_files = flags_.config_files();
  return true;
}

void ConfigParser::add_no_cuda() {
  const auto use_cpus = [&device = config_.device](const std::string& is_on, Source source) {
    if (is_on != "true") return;
    device.backend.parse(name_of(BackendKind::cpu), source);
    // A GPU jobscript that is given --no-cuda should repeat to the bit.
    device.autotune.set(false);
  };
  flags_.add_action(DeviceOptions::title, "--no-cuda", "",
                    "Run on CPUs, as --backend cpu does, and cancel an earlier --autotune", use_cpus);
}

void ConfigParser::add_batch_size_alias() {
  const auto set_size = [&size = config_.training.val_batch_size](const std::string& text, Source source) {
    // A training's file may leave the training batch to the memory plan, which says nothing of validation.
    if (text == "auto" && source.kind != Source::Kind::command_line) return;
    // A refusal should name the flag that was typed.
    syntax::number(0, {1, 1e6}).parse("--batch-size", text);
    size.parse(text, source);
  };
  flags_.add_action(TrainingOptions::title, "--batch-size", "N", "Another name for --val-batch-size",
                    set_size);
}

void ConfigParser::fill_in_defaults() {
  DataOptions& data = config_.data;
  // A site's validation images do not go with other training images.
  constexpr Source::Kind site = Source::Kind::default_flag;
  if (flags_.has_default(data.train_dir.flag()) && data.train_dir.source().kind > site &&
      data.val_dir.source().kind == site) {
    data.val_dir.reset();
  }
  if (!data.val_labels().empty() && data.val_dir().empty())
    throw InputError("--val-labels is about validation images; give --val-dir");
  if (!data.label_column().empty() && data.val_labels().empty())
    throw InputError("--label-column is about a list of labels; give --val-labels");
  fill_if_empty(data.root_dir, environment("TMPDIR").value_or("/tmp"));
  fill_if_empty(config_.output.results_dir, environment("TRAINER_RESULTS_DIR").value_or("results"));
  const std::optional<long> job = slurm_job_id();
  fill_if_empty(config_.checkpoints.format,
                (job ? fmt::format("checkpoints/{}", *job) : ".") + "/checkpoint-{epoch}.safetensors");
  config_.benchmark.duration.set(config_.benchmark.duration().value_or(10));
  if (config_.command != Command::screen) return;
  // A whole partition waits for a screen.
  if (Option<double>& timeout = config_.communication.stall_timeout; !timeout.is_given()) timeout.set(120);
  if (!config_.model.num_classes()) config_.model.num_classes.set(ModelOptions::random_data_classes);
}

}  // namespace trainer
