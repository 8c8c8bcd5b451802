#include "cli/commands.hpp"
#include "cli/communication_flags.hpp"
#include "cli/shared_flags.hpp"
#include "doctor/allreduce_bench.hpp"

namespace trainer {

Invocation parse_allreduce(const Arguments& arguments) {
  Config config{.command = "allreduce", .num_classes = 200};
  Flags flags("trainer allreduce", "Times and checks the sum of a model's gradients, bucket by bucket.",
              "Start it as you would start training:\n  srun -N 2 -n 16 -c 24 trainer allreduce");
  flags.choice("--backend", config.backend, {"auto", "cpu", "cuda"}, "cpu sums over MPI, cuda over NCCL");
  flags.action("--no-cuda", [&config] { config.backend = "cpu"; }, "The same as --backend cpu");
  flags.number("--num-iters", config.num_iters, 1, 1e6, "Timed rounds, after one that is not");
  add_model_flags(flags, config);
  add_sum_flags(flags, config);
  add_output_flags(flags, config);

  if (!flags.parse(arguments)) return printing(flags.help());
  complete_shared_flags(config);
  return {describe_shared_settings(config),
          [config](const Job& job) { return bench_allreduce(config, job); }};
}

}  // namespace trainer
