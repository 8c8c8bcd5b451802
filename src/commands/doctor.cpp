// `trainer doctor` checks a machine before it is trusted with a run.
#include "commands/config_parser.hpp"
#include "commands/doctor/checks.hpp"

namespace trainer {

Invocation parse_doctor(const Arguments& arguments) {
  ConfigParser parser(
      Command::doctor,
      "Says what was built, and checks the ranks' binding, an allreduce and the back ends. On GPUs it "
      "also checks the plans of cuDNN that the training described by these flags would use.",
      "Start it as you would start training:\n  srun -N 2 -n 16 -c 24 trainer doctor\n"
      "  srun -n 4 --gres=gpu:4 trainer doctor --batch-size 256 --mixed-precision --autotune");
  if (!parser.parse(arguments)) return print_help(parser.help());
  return invoke(run_checks, parser.config());
}

}  // namespace trainer
