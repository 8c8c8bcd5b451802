#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "config/help.hpp"
#include "config/members.hpp"

namespace trainer {

/// Parses one command's flags into its options. A flag takes - or _, and a later one overrides an earlier
/// one. CLI11, which is slow to compile, stays in this class's source file.
class FlagParser {
 public:
  /// `command` is as a user types it, such as "trainer bench". `footer` ends the help.
  FlagParser(const std::string& command, const std::string& description, const std::string& footer);
  ~FlagParser();
  FlagParser(FlagParser&&) noexcept;
  FlagParser& operator=(FlagParser&&) noexcept;

  /// `option` must outlive the parser. `title` is its heading in --help, and an empty one hides it.
  void add(const std::string& title, AnyOption& option);
  /// Adds all options of a struct.
  void add_all(auto& options) {
    for_each_option(options, [&](const char* title, AnyOption& option) { add(title, option); });
  }
  /// As add(), with another help text, which shows no default.
  void add(const std::string& title, AnyOption& option, const std::string& help);

  /// Adds a flag that stands for no single option. It is a toggle if `placeholder` is empty. `act` gets its
  /// value each time that it is given, which for a toggle is "true" or "false", and may throw InputError. A
  /// short name may come first in `flag`, as in "-o,--output".
  using Action = std::function<void(const std::string& text, Source source)>;
  void add_action(const std::string& title, const std::string& flag, const std::string& placeholder,
                  const std::string& help, const Action& act);

  /// Adds a positional argument that may be given any number of times. `act` gets each value, in order.
  void add_repeated_positional(const std::string& name, const std::string& help, const Action& act);

  /// Adds --config and --default. They may also set the flags in `ignored`, which this command lacks.
  void accept_config_files(std::vector<std::string> ignored);

  /// Parses as getopt does: a flag may be abbreviated, and its value may start with dashes.
  void follow_getopt();

  /// Returns false if --help was asked for. Throws InputError.
  bool parse(std::vector<std::string> arguments);
  /// After parse(), returns whether a --default set `flag`, even if that was overridden.
  bool has_default(const std::string& flag) const;
  /// After parse(), returns the paths of the files that --config named.
  std::vector<std::string> config_files() const;
  Help help() const;

 private:
  class Implementation;
  std::unique_ptr<Implementation> implementation_;
};

}  // namespace trainer
