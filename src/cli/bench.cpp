#include "cli/commands.hpp"
#include "cli/horovod_variables.hpp"
#include "cli/shared_flags.hpp"
#include "train/commands.hpp"

namespace trainer {

Invocation parse_bench(const Arguments& arguments) {
  Config config{.command = "bench"};
  Flags flags("trainer bench", "Times whole training steps, on random data or on --train-dir.",
              "Example:\n  mpirun -n 2 trainer bench --image-size 64 --num-iters 3");
  add_data_flags(flags, config);
  add_model_flags(flags, config);
  add_batch_flags(flags, config);
  flags.number("--num-warmup-batches", config.num_warmup_batches, 0, 1e6, "Steps before the timing starts");
  flags.number("--num-batches-per-iter", config.num_batches_per_iter, 1, 1e6,
               "Steps in each timed iteration");
  flags.number("--num-iters", config.num_iters, 1, 1e6, "Timed iterations");
  add_device_flags(flags, config);
  add_communication_flags(flags, config);
  add_output_flags(flags, config);

  if (!flags.parse(arguments)) return printing(flags.help());
  apply_horovod_variables(flags, config);
  complete_shared_flags(config);
  return {describe_shared_settings(config), [config](const Job& job) { return bench(config, job); }};
}

}  // namespace trainer
