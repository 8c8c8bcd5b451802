// `trainer predict` labels images that have no labels.
#include "commands/config_parser.hpp"
#include "commands/inference/inference.hpp"

namespace trainer {

Invocation parse_predict(const Arguments& arguments) {
  ConfigParser parser(Command::predict, "Labels images with class names and probabilities.",
                      "Example:\n  srun -n 4 trainer predict --weights best.safetensors --images new "
                      "--predictions new.csv --top-k 3",
                      inference_help({{"--predictions", "Write file,class,probability as CSV"}}));
  if (!parser.parse(arguments)) return print_help(parser.help());

  const Config& config = parser.config();
  if (config.evaluation.weights().empty() || config.data.images().empty() ||
      config.output.predictions().empty())
    throw InputError("trainer predict needs --weights FILE, --images PATH and --predictions FILE");
  return invoke(run_inference, config);
}

}  // namespace trainer
