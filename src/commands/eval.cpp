// `trainer eval` scores a file of weights on one split.
#include "commands/config_parser.hpp"
#include "commands/inference/inference.hpp"

namespace trainer {

Invocation parse_eval(const Arguments& arguments) {
  ConfigParser parser(
      Command::eval, "Scores weights on one split: loss, top-1 and top-5.",
      "Examples:\n"
      "  mpirun -n 2 trainer eval --weights best.safetensors --val-dir data/val --predictions val.csv\n"
      "  trainer eval --weights best.safetensors --train-dir photos --confusion-matrix classes.csv",
      inference_help(
          {{"--train-dir", "Without --val-dir, score the images that --val-fraction held out of this"}}));
  if (!parser.parse(arguments)) return print_only(parser.help());

  Config& config = parser.config();
  if (!config.data.val_dir().empty()) config.data.train_dir.reset();
  if (config.evaluation.weights().empty() ||
      (config.data.val_dir().empty() && config.data.train_dir().empty()))
    throw InputError("trainer eval needs --weights FILE and --val-dir PATH");
  return invoke(run_inference, config);
}

}  // namespace trainer
