#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace trainer {

/// For int, long and double. Empty unless all of `text` is a number in [least, most].
template <typename Number>
std::optional<Number> parse_number(std::string_view text, double least, double most);

/// Declares one command's flags and parses them. It keeps CLI11, which is slow to compile, in one file.
/// A flag takes - or _, and a later one overrides an earlier one. Values must outlive the parse.
class Flags {
 public:
  Flags(const std::string& command, const std::string& description, const std::string& footer);
  ~Flags();
  Flags(const Flags&) = delete;
  Flags& operator=(const Flags&) = delete;

  /// The heading in --help for the flags that follow.
  void group(const std::string& title);

  /// `name` without dashes is a required positional argument.
  void text(const std::string& name, std::string& value, const std::string& kind, const std::string& help);
  void choice(const std::string& name, std::string& value, const std::vector<std::string>& choices,
              const std::string& help);
  /// For a value of any other form. `set` throws InputError; `initial` is the default that --help shows.
  void value(const std::string& name, const std::function<void(const std::string&)>& set,
             const std::string& kind, const std::string& initial, const std::string& help);
  /// For int, long and double. --help shows the default if it lies in [least, most].
  template <typename Number>
  void number(const std::string& name, Number& value, double least, double most, const std::string& help);
  void toggle(const std::string& name, bool& value, const std::string& help);
  void action(const std::string& name, const std::function<void()>& act, const std::string& help);
  /// Also calls `act` whenever the flag declared last gets a value or is turned on, in the order of the
  /// command line.
  void then(const std::function<void()>& act);
  /// Declares --config. The file's settings count as flags that come before all others. It may also
  /// hold those of `passed_over`, which are ignored unless the command has them.
  void config_file(std::vector<std::string> passed_over);

  /// Returns false if --help was asked for. Throws InputError.
  bool parse(std::vector<std::string> arguments);
  /// After parse(): whether `flag` was given in a later --config file than `other`, or only it on the command
  /// line.
  bool overrides(const std::string& flag, const std::string& other) const;
  /// After parse(): whether the command line or a --config file gave `flag`, even as false.
  bool was_given(const std::string& flag) const;
  std::string help() const;

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace trainer
