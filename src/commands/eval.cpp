// `trainer eval` scores a file of weights on one split.
#include "commands/config_parser.hpp"
#include "commands/inference/inference.hpp"

namespace trainer {
namespace {

/// A training's file names both splits, and then validation's is meant.
void choose_split_to_score(DataOptions& data) {
  if (data.train_dir().empty() || data.val_dir().empty()) return;
  constexpr Source::Kind typed = Source::Kind::command_line;
  if (data.train_dir.source().kind != typed) return data.train_dir.reset();
  if (data.val_dir.source().kind == typed)
    throw InputError("trainer eval scores --val-dir or the held-out part of --train-dir; drop one of them");
  data.val_dir.reset();
  data.val_labels.reset();
}

}  // namespace

Invocation parse_eval(const Arguments& arguments) {
  ConfigParser parser(
      Command::eval, "Scores weights on one split: loss, top-1 and top-5.",
      "Examples:\n"
      "  mpirun -n 2 trainer eval --weights best.safetensors --val-dir data/val --predictions val.csv\n"
      "  trainer eval --weights best.safetensors --train-dir photos --confusion-matrix classes.csv",
      inference_help(
          {{"--train-dir", "Without --val-dir, score the images that --val-fraction held out of this"}}));
  if (!parser.parse(arguments)) return print_help(parser.help());

  Config& config = parser.config();
  choose_split_to_score(config.data);
  if (config.evaluation.weights().empty() ||
      (config.data.val_dir().empty() && config.data.train_dir().empty()))
    throw InputError("trainer eval needs --weights FILE and --val-dir PATH");
  return invoke(run_inference, config);
}

}  // namespace trainer
