#include "cli/commands.hpp"

#include <fmt/format.h>

#include <array>

#include "support/progress.hpp"
#include "telemetry/provenance.hpp"

namespace trainer {
namespace {

struct Command {
  std::string_view name;
  Invocation (*parse)(const Arguments&);
  std::string_view summary;
};

constexpr std::array commands{
    Command{"train", parse_train, "Trains a model. The default, so the word can be left out"},
    Command{"bench", parse_bench, "Times whole training steps, on random data or on --train-dir"},
    Command{"eval", parse_eval, "Scores weights on one split, and writes their predictions"},
    Command{"allreduce", parse_allreduce,
            "Times and checks the sum of the gradients, at the real bucket sizes"},
    Command{"pack", parse_pack, "Checks a split and packs it into one file"},
    Command{"doctor", parse_doctor, "Checks the build, the binding, the network and the back ends"},
};

}  // namespace

Invocation parse_command_line(const Arguments& arguments) {
  const std::string first = arguments.empty() ? "" : arguments.front();
  if (first == "--version") return printing("trainer " + version_and_commit());
  for (const Command& command : commands) {
    if (first == command.name) return command.parse({arguments.begin() + 1, arguments.end()});
  }
  if (first != "--help" && first != "-h") return parse_train(arguments);

  std::string overview = "Usage: trainer [COMMAND] [FLAGS], alone or under srun or mpirun\n\n";
  for (const Command& command : commands)
    overview += fmt::format("  {:11}{}\n", command.name, command.summary);
  overview +=
      "\ntrainer COMMAND --help lists a command's flags, and trainer --version says which build this is.\n";
  return {{}, [=](const Job& job) {
            printing(overview).run(job);
            return parse_train(arguments).run(job);
          }};
}

Invocation printing(const std::string& text) {
  return {{}, [text](const Job& job) {
            if (job.ranks.is_root()) print_line(text);
            return ExitCode::done;
          }};
}

}  // namespace trainer
