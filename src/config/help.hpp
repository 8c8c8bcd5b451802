// What a command says of itself. --help, the man pages, bash's completion and docs/flags.md are all made from
// it.
#pragma once

#include <string>
#include <vector>

namespace trainer {

struct FlagHelp {
  std::string group;        ///< The heading that it is listed under.
  std::string name;         ///< Such as "--output".
  std::string short_name;   ///< Such as "-o". Most flags have none.
  std::string placeholder;  ///< Such as "DIR" or "cpu|cuda". A toggle has none.
  std::string text;

  bool operator==(const FlagHelp&) const = default;
};

struct PositionalHelp {
  std::string name;
  std::string text;
  bool is_repeated = false;  ///< It may be given any number of times. Any other is given exactly once.
};

struct Help {
  std::string command;  ///< As a user types it, such as "trainer bench".
  std::string description;
  std::vector<PositionalHelp> positionals;
  std::vector<FlagHelp> flags;  ///< The flags of a group stand together, and hidden ones are left out.
  std::string footer;           ///< Its indented lines are examples, and the others are prose.
  std::string text;             ///< All of the above, as --help prints it.
};

}  // namespace trainer
