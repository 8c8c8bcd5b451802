#include "doctor/doctor.hpp"

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/shared_flags.hpp"

namespace trainer {

Invocation parse_doctor(const Arguments& arguments) {
  Config config{.command = "doctor"};
  double megabytes = 25;
  Flags flags(
      "trainer doctor",
      "Says what was built, and checks the ranks' binding, an allreduce and the back ends. On GPUs it "
      "also checks the plans of cuDNN that the training described by these flags would use.",
      "Start it as you would start training:\n  srun -N 2 -n 16 -c 24 trainer doctor\n"
      "  srun -n 4 --gres=gpu:4 trainer doctor --batch-size 256 --mixed-precision --autotune");
  add_config_flag(flags);
  flags.number("--allreduce-mb", megabytes, 1, 4096, "Size of the allreduce");
  flags.number("--stall-timeout", config.stall_timeout, 0, 1e9, "Seconds that one check may take; 0: any");
  add_device_flags(flags, config);
  add_model_flags(flags, config);
  flags.text("--train-dir", config.train_dir, "PATH", "Training images, whose classes size the head");
  flags.number("--image-size", config.image_size, 8, 4096, "The network's input, in pixels");
  add_batch_flags(flags, config);
  flags.number("--val-batch-size", config.val_batch_size, 1, 1e6, "Images in each rank's validation batch");

  if (!flags.parse(arguments)) return printing(flags.help());
  return {fmt::format("{}--allreduce-mb {}\n", describe_shared_settings(config), megabytes),
          [=](const Job& job) { return doctor(config, megabytes, job); }};
}

}  // namespace trainer
