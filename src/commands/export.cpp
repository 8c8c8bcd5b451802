// `trainer export` turns a checkpoint into plain weights.
#include <fmt/format.h>

#include "checkpoint/checkpoint.hpp"
#include "checkpoint/weights_file.hpp"
#include "comm/collective.hpp"
#include "commands/commands.hpp"
#include "config/flag_parser.hpp"
#include "config/members.hpp"

namespace trainer {
namespace {

struct ExportOptions {
  static constexpr const char* title = "Options";

  Option<std::string> source{
      "CHECKPOINT", syntax::path("CHECKPOINT", PathUse::input_file), Command::export_weights, Effect::local(),
      "A checkpoint of trainer or of the Horovod script, or any file that --weights takes"};
  Option<std::string> file{"FILE", syntax::path("FILE", PathUse::output_file), Command::export_weights,
                           Effect::local(), "The safetensors file to write"};
};

void export_weights(const ExportOptions& options) {
  // Weights and a checkpoint look alike on a command line, so a file that is there is never replaced.
  if (std::error_code unreachable; std::filesystem::exists(options.file(), unreachable))
    throw InputError(fmt::format("{} exists; remove it, or name another file", options.file()));
  require_writable(options.file(), "FILE");
  const WeightsFile source(options.source());
  source.require_head();
  const ModelCard& card = source.card();
  const Network network = build_network(card);
  if (!source.is_checkpoint()) return save_weights(options.file(), card, source.load(network), /*steps=*/0);
  try {
    Checkpoint checkpoint = read_checkpoint(options.source(), network, card);
    save_weights(options.file(), card, checkpoint.take_validated_weights(), checkpoint.state.steps);
  } catch (const MalformedFile& problem) {
    throw InputError(
        fmt::format("cannot use {}: {}; take another checkpoint", options.source(), problem.what()));
  }
}

}  // namespace

Invocation parse_export(const Arguments& arguments) {
  ExportOptions options;
  FlagParser flags("trainer export",
                   "Turns a checkpoint into weights that torchvision loads. With --ema they are the average.",
                   "Example:\n  trainer export checkpoint-12.safetensors weights.safetensors");
  for_each_option(options, [&](const char* title, AnyOption& option) { flags.add(title, option); });
  if (!flags.parse(arguments)) return print_help(flags.help());
  return {{}, [options](const Job& job) {
            job.signals.restore();
            on_root(job.ranks, [&] { export_weights(options); });
            return ExitCode::done;
          }};
}

}  // namespace trainer
