#include "cli/commands.hpp"
#include "cli/shared_flags.hpp"
#include "train/commands.hpp"

namespace trainer {

Invocation parse_eval(const Arguments& arguments) {
  Config config{.command = "eval", .image_size = 0, .augment = "", .model = "", .stem = ""};
  Flags flags("trainer eval", "Scores weights on one split: loss, top-1 and top-5.",
              "Example:\n  mpirun -n 2 trainer eval --weights best.safetensors --val-dir data/val "
              "--predictions val.csv");
  add_config_flag(flags);
  flags.group("Data");
  flags.text("--val-dir", config.val_dir, "PATH", "The images: a folder for each class, or a pack");
  flags.number("--batch-size", config.val_batch_size, 1, 1e6, "Images in each rank's batch");
  flags.number("--val-batch-size", config.val_batch_size, 1, 1e6, "The same");
  add_loader_flags(flags, config);

  flags.group("Weights");
  flags.text("--weights", config.weights, "FILE", "Safetensors: saved or published weights, or a checkpoint");
  flags.text("--classes", config.classes, "FILE", "The head's classes, a folder name a line [the weights']");
  flags.number("--image-size", config.image_size, 8, 4096, "The network's input [the weights', else 224]");
  flags.choice("--augment", config.augment, {"standard", "none"},
               "Crop the centre, or only resize [as in training]");
  flags.choice("--model", config.model, model_names(), "Refuse weights of any other");
  flags.choice("--stem", config.stem, {"standard", "small"}, "Likewise");
  flags.number("--num-classes", config.num_classes, 1, 1e6, "Likewise");

  add_device_flags(flags, config);
  add_stall_flag(flags, config);
  add_output_flags(flags, config);
  flags.text("--predictions", config.predictions, "FILE", "Write file,label,prediction as CSV");

  if (!flags.parse(arguments)) return printing(flags.help());
  complete_shared_flags(config);
  if (config.weights.empty() || config.val_dir.empty())
    throw InputError("trainer eval needs --weights FILE and --val-dir PATH");
  return {describe_shared_settings(config), [config](const Job& job) { return eval(config, job); }};
}

}  // namespace trainer
