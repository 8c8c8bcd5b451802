#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/horovod_variables.hpp"
#include "cli/shared_flags.hpp"
#include "launch/slurm.hpp"
#include "train/commands.hpp"

namespace trainer {
namespace {

constexpr const char* examples =
    "Examples:\n"
    "  trainer --train-dir data/train --val-dir data/val --image-size 64 --epochs 10\n"
    "  trainer --config tiny-imagenet --train-dir data/train --val-dir data/val --dry-run\n"
    "  trainer --train-dir data/train --init-weights model.safetensors --lr 0.01 --epochs 3\n"
    "  srun --mpi=pmix -n 16 -c 48 trainer --train-dir data/train --batch-size 256 --no-cuda";

std::string default_checkpoint_format() {
  const std::optional<long> job = slurm_job_id();
  return (job ? fmt::format("checkpoints/{}", *job) : ".") + "/checkpoint-{epoch}.safetensors";
}

double parse_time_limit(const std::string& text) {
  if (text.empty()) return 0;
  if (const std::optional<double> seconds = parse_time(text)) return *seconds;
  throw InputError(
      fmt::format("--time-limit cannot be '{}'; write it as for sbatch --time (minutes, M:S, H:M:S, "
                  "D-H:M:S) or like 90s, 5m or 1.5h",
                  text));
}

double parse_accuracy(const std::string& text) {
  const double whole = text.ends_with('%') ? 100 : 1;
  const std::string_view digits = std::string_view(text).substr(0, text.size() - (whole > 1 ? 1 : 0));
  if (const std::optional<double> share = parse_number<double>(digits, 0, whole)) return *share / whole;
  throw InputError(
      fmt::format("--target-accuracy cannot be '{}'; give a fraction such as 0.6, or 60%", text));
}

}  // namespace

Invocation parse_train(const Arguments& arguments) {
  Config config{.command = "train"};
  std::string time_limit;
  Flags flags("trainer train", "Trains a model, or resumes from its newest checkpoint.", examples);

  add_data_flags(flags, config);
  flags.text("--val-dir", config.val_dir, "PATH", "Validation images, scored after each epoch");

  add_model_flags(flags, config);
  flags.toggle("--zero-init-residual", config.zero_init_residual, "Start each block's last gamma at 0");
  flags.text("--init-weights", config.init_weights, "FILE", "Fine-tune these safetensors");
  flags.text("--save-weights", config.save_weights, "FILE", "Write the final weights, for torchvision");

  add_batch_flags(flags, config);
  flags.number("--val-batch-size", config.val_batch_size, 1, 1e6, "Images in each rank's validation batch");
  flags.number("--epochs", config.epochs, 1, 1e5, "Passes over the training images");
  flags.value(
      "--target-accuracy",
      [&config](const std::string& text) { config.target_accuracy = parse_accuracy(text); }, "X", "",
      "Stop at this validation top-1, as 0.6 or 60%, and record the time");

  add_recipe_flags(flags, config);
  add_device_flags(flags, config);
  add_communication_flags(flags, config);

  flags.group("Checkpoints");
  flags.text("--checkpoint-format", config.checkpoint_format, "PATH",
             "A path with {epoch} [./checkpoint-{epoch}.safetensors; under SLURM in checkpoints/JOB_ID/]");
  flags.number("--checkpoint-minutes", config.checkpoint_minutes, 0, 1e6,
               "Also save this often; 0: only each epoch");
  flags.number("--keep-checkpoints", config.keep_checkpoints, 1, 1e5, "Keep only this many epochs' [all]");
  flags.text("--time-limit", time_limit, "TIME",
             "Save and exit 75 before then; as sbatch --time, or 90s [the job's end]");

  add_output_flags(flags, config);
  flags.text("--log-dir", config.log_dir, "DIR", "For TensorBoard; '' for none");

  if (!flags.parse(arguments)) return printing(flags.help());
  apply_horovod_variables(flags, config);
  complete_shared_flags(config);
  drop_idle_recipe_flags(flags, config);
  if (config.train_dir.empty()) {
    throw InputError(
        "there is nothing to train on; give --train-dir, or time random data with trainer bench");
  }
  if (config.target_accuracy > 0 && config.val_dir.empty())
    throw InputError("--target-accuracy is about validation images; give --val-dir");
  if (config.checkpoint_format.empty()) config.checkpoint_format = default_checkpoint_format();
  config.time_limit = parse_time_limit(time_limit);
  return {describe_shared_settings(config), [config](const Job& job) { return train(config, job); }};
}

}  // namespace trainer
