#pragma once

#include <map>
#include <string>

#include "checkpoint/run_lock.hpp"
#include "cli/commands.hpp"
#include "config/config.hpp"
#include "config/flag_parser.hpp"

namespace trainer {

/// Replaces the help of the flags that mean something else to one command.
using OwnHelp = std::map<std::string, std::string>;

/// Parses the flags that are declared for a command, with its --config files and its environment.
class ConfigParser {
 public:
  ConfigParser(Command command, const std::string& description, const std::string& examples,
               const OwnHelp& own_help = {});

  const Config& config() const { return config_; }

  /// Returns false if --help was asked for. Throws InputError.
  bool parse(const Arguments& arguments);
  Help help() const { return flags_.help(); }

 private:
  void add_no_cuda();
  void add_batch_size_alias();
  void fill_in_defaults();

  Config config_;
  FlagParser flags_;
};

/// Throws InputError if one of a command's outputs would replace an input or another output, or cannot be
/// written. It goes by the options' declarations, and leaves nothing behind. Rank 0 calls it before any work.
void require_safe_outputs(const Config& config);

/// Keeps other live runs from the output files, and throws InputError if one has any of them.
std::vector<std::unique_ptr<RunLock>> lock_outputs(const Config& config, const CpuSet& cpus);

}  // namespace trainer
