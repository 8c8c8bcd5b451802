// Each command has a function that parses its arguments. They all throw InputError.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "config/help.hpp"
#include "runtime/job.hpp"

namespace trainer {

using Arguments = std::vector<std::string>;

/// A command line that has been parsed, and is ready to run.
struct Invocation {
  /// The settings that must be the same on all ranks, one on each line.
  std::string shared_settings;
  /// Collective. It throws SharedError for what all ranks know of; any other exception aborts the job.
  std::function<ExitCode(const Job&)> run;
  /// It is set if the arguments asked for help, which `run` then prints.
  std::optional<Help> help;
};

/// Chooses the command, and parses the rest for it. `arguments` lacks the program's name.
Invocation parse_command_line(const Arguments& arguments);

struct CommandHelp {
  std::string name;     ///< Such as "bench".
  std::string summary;  ///< Its line in `trainer --help`.
  Help help;
};

/// Returns the help of each command, with the default one first.
std::vector<CommandHelp> help_of_commands();

Invocation parse_train(const Arguments& arguments);
Invocation parse_bench(const Arguments& arguments);
Invocation parse_allreduce(const Arguments& arguments);
Invocation parse_eval(const Arguments& arguments);
Invocation parse_predict(const Arguments& arguments);
Invocation parse_export(const Arguments& arguments);
Invocation parse_status(const Arguments& arguments);
Invocation parse_pack(const Arguments& arguments);
Invocation parse_doctor(const Arguments& arguments);
Invocation parse_screen(const Arguments& arguments);
Invocation parse_io(const Arguments& arguments);

/// Returns the invocation that prints `text` once, whatever the number of ranks.
Invocation print_only(const std::string& text);
Invocation print_help(const Help& help);

}  // namespace trainer
