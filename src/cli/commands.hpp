// The table of trainer's commands.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "comm/job.hpp"
#include "config/help.hpp"
#include "config/run_spec.hpp"

namespace trainer {

using Arguments = std::vector<std::string>;

/// A command line that has been parsed.
struct Invocation {
  /// It is empty if the arguments asked for `help`. On ranks it is collective, and throws SharedError for
  /// what all know of; any other exception aborts the job.
  std::function<ExitCode(const Job&)> run;
  Help help;
  RunDescription shared;  ///< What must be the same on all ranks.
};

struct CommandEntry {
  Command command;
  const char* summary;                                         ///< Its line in `trainer --help`.
  std::function<Invocation(Command, const Arguments&)> parse;  ///< It throws InputError.

  /// A command that needs none starts no MPI.
  bool needs_ranks() const { return contains(commands::all, command); }
  Help help() const { return parse(command, {"--help"}).help; }
};

/// The default command comes first.
std::vector<CommandEntry> command_table();

}  // namespace trainer
