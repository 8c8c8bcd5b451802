#pragma once

#include <map>
#include <string>

#include "commands/commands.hpp"
#include "config/config.hpp"
#include "config/flag_parser.hpp"

namespace trainer {

/// Parses the flags that are declared for a command, with its --config files and its environment.
class ConfigParser {
 public:
  /// `own_help` replaces the help of the flags that mean something else to this command.
  ConfigParser(Command command, const std::string& description, const std::string& examples,
               const std::map<std::string, std::string>& own_help = {});

  Config& config() { return config_; }

  /// Returns false if --help was asked for. Throws InputError.
  bool parse(const Arguments& arguments);
  Help help() const { return flags_.help(); }

 private:
  void add_no_cuda();
  void add_batch_size_alias();
  void fill_in_paths();

  Config config_;
  FlagParser flags_;
};

/// Returns the invocation that checks the outputs of `config`, and then calls `command` with it.
Invocation invoke(ExitCode (*command)(const Config&, const Job&), const Config& config);

}  // namespace trainer
