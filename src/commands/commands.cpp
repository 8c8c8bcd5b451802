#include "commands/commands.hpp"

#include <fmt/format.h>

#include <array>

#include "commands/sweep/options.hpp"
#include "support/progress.hpp"
#include "support/version.hpp"

namespace trainer {
namespace {

struct CommandEntry {
  std::string_view name;
  Invocation (*parse)(const Arguments&);  ///< It is null for sweep, which main() runs before MPI starts.
  std::string_view summary;
};

constexpr std::array command_table{
    CommandEntry{"train", parse_train, "Trains a model. It is the default, so the word can be left out"},
    CommandEntry{"bench", parse_bench, "Times whole training steps, on random data or on --train-dir"},
    CommandEntry{"eval", parse_eval, "Scores weights on one split, and writes their predictions"},
    CommandEntry{"predict", parse_predict, "Labels images with class names and probabilities"},
    CommandEntry{"export", parse_export, "Turns a checkpoint into plain weights"},
    CommandEntry{"status", parse_status, "Shows how far each training under a results folder has come"},
    CommandEntry{"allreduce", parse_allreduce,
                 "Times and checks the sum of the gradients, at the real bucket sizes"},
    CommandEntry{"io", parse_io, "Times the reading and decoding of images, with no model"},
    CommandEntry{"sweep", nullptr, "Measures scaling from one core or GPU to many, and writes the report"},
    CommandEntry{"pack", parse_pack, "Checks a split and packs it into one file"},
    CommandEntry{"doctor", parse_doctor, "Checks the build, the binding, the network and the back ends"},
    CommandEntry{"screen", parse_screen, "Finds the slow, wrong and hung nodes of a job, and its bad links"},
};

}  // namespace

Invocation parse_command_line(const Arguments& arguments) {
  const std::string first = arguments.empty() ? "" : arguments.front();
  if (first == "--version") return print_only("trainer " + version_and_commit());
  for (const CommandEntry& command : command_table) {
    if (first == command.name && command.parse != nullptr)
      return command.parse({arguments.begin() + 1, arguments.end()});
  }
  if (first != "--help" && first != "-h") return parse_train(arguments);

  std::string overview = "Usage: trainer [COMMAND] [FLAGS], alone or under srun or mpirun\n\n";
  for (const CommandEntry& command : command_table)
    overview += fmt::format("  {:11}{}\n", command.name, command.summary);
  overview +=
      "\ntrainer COMMAND --help lists a command's flags, and trainer --version says which build this is.\n";
  return {{}, [=](const Job& job) {
            print_only(overview).run(job);
            return parse_train(arguments).run(job);
          }};
}

std::vector<CommandHelp> help_of_commands() {
  std::vector<CommandHelp> commands;
  commands.reserve(command_table.size());
  for (const auto& [name, parse, summary] : command_table) {
    commands.push_back({std::string(name), std::string(summary),
                        parse != nullptr ? parse({"--help"}).help.value() : sweep::help()});
  }
  return commands;
}

Invocation print_only(const std::string& text) {
  return {{}, [text](const Job& job) {
            if (job.ranks.is_root()) print_line(text);
            return ExitCode::done;
          }};
}

Invocation print_help(const Help& help) {
  Invocation invocation = print_only(help.text);
  invocation.help = help;
  return invocation;
}

}  // namespace trainer
