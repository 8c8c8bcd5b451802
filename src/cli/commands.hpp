// A function for each command, which parses that command's arguments. All throw InputError.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "train/job.hpp"

namespace trainer {

using Arguments = std::vector<std::string>;

/// A command line, understood.
struct Invocation {
  /// What all ranks must have been given alike, a line each.
  std::string shared_settings;
  /// Collective. It throws SharedError for what all ranks know of; any other exception aborts the job.
  std::function<ExitCode(const Job&)> run;
};

/// Chooses among the others. `arguments` lacks the program's name.
Invocation parse_command_line(const Arguments& arguments);

Invocation parse_train(const Arguments& arguments);
Invocation parse_bench(const Arguments& arguments);
Invocation parse_allreduce(const Arguments& arguments);
Invocation parse_eval(const Arguments& arguments);
Invocation parse_pack(const Arguments& arguments);
Invocation parse_doctor(const Arguments& arguments);

/// Prints once, whatever the number of ranks.
Invocation printing(const std::string& text);

}  // namespace trainer
