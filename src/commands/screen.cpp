// `trainer screen` finds the slow, wrong and hung nodes of a job.
#include "commands/screen/screen.hpp"

#include "commands/config_parser.hpp"

namespace trainer {

Invocation parse_screen(const Arguments& arguments) {
  ConfigParser parser(
      Command::screen,
      "Has every rank train the same steps alone, and pairs of nodes swap data. Names the nodes that are "
      "slow, wrong or hung, and then exits with 1.",
      "Examples:\n  srun -N 64 --ntasks-per-node 8 -c 24 trainer screen\n"
      "  srun -N 8 --ntasks-per-node 4 --gres=gpu:4 trainer screen --batch-size 256 --duration 1h",
      {{"--batch-size", "Images in each rank's batch [32]"},
       {"--num-classes", "Outputs of the head [200]"},
       {"--num-batches-per-iter", "Steps in each repeat, after which the weights are compared [10]"},
       {"--duration", "How long the ranks train; a long time, such as 1h, makes it a burn-in [10s]"},
       {"--stall-timeout",
        "Seconds behind the others after which a rank counts as hung; 0 waits for ever [120]"}});
  if (!parser.parse(arguments)) return print_help(parser.help());

  Config& config = parser.config();
  if (!config.training.batch_size().images)
    throw InputError("all nodes must train the same batch, so --batch-size cannot be auto; give a number");
  // A whole partition waits for this.
  constexpr double default_stall_seconds = 120;
  if (Option<double>& timeout = config.communication.stall_timeout; !timeout.is_given())
    timeout.set(default_stall_seconds);
  if (!config.model.num_classes()) config.model.num_classes.set(ModelOptions::random_data_classes);
  if (config.screen.baseline.is_given() && config.screen.baseline().empty())
    throw InputError("--baseline is empty; name the record of an earlier screen");
  return invoke(screen::screen_nodes, config);
}

}  // namespace trainer
