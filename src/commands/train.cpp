// `trainer train` trains a model, or resumes from its newest checkpoint.
#include "commands/config_parser.hpp"
#include "train/training.hpp"

namespace trainer {
namespace {

void refuse_validation_options(const Config& config) {
  if (!config.output.mllog().empty())
    throw InputError("--mllog must log a validation accuracy; give --val-dir or --val-fraction");
  for (const AnyOption* option : std::initializer_list<const AnyOption*>{
           &config.training.target_accuracy, &config.training.patience, &config.model.save_best}) {
    if (!option->is_default())
      throw InputError(option->flag() + " is about validation images; give --val-dir or --val-fraction");
  }
}

}  // namespace

Invocation parse_train(const Arguments& arguments) {
  ConfigParser parser(
      Command::train, "Trains a model, or resumes from its newest checkpoint.",
      "Examples:\n"
      "  trainer --train-dir data/train --val-dir data/val --image-size 64 --epochs 10\n"
      "  trainer --config tiny-imagenet --train-dir data/train --val-dir data/val --dry-run\n"
      "  trainer --train-dir data/train --init-weights model.safetensors --lr 0.01 --epochs 3\n"
      "  trainer --train-dir photos --val-fraction 0.2 --init-weights model.safetensors --freeze backbone\n"
      "  srun --mpi=pmix -n 16 -c 48 trainer --train-dir data/train --batch-size 256 --no-cuda");
  if (!parser.parse(arguments)) return print_help(parser.help());

  const Config& config = parser.config();
  if (config.data.train_dir().empty()) {
    throw InputError(
        "there is nothing to train on; give --train-dir, or time random data with trainer bench");
  }
  if (config.data.val_dir().empty() && config.data.val_fraction() == 0) refuse_validation_options(config);
  return invoke(train, config);
}

}  // namespace trainer
