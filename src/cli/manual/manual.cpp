#include "cli/manual/manual.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "support/text.hpp"
#include "support/text_file.hpp"

namespace trainer::manual {

std::vector<Help> Programs::all() const {
  std::vector<Help> all;
  all.reserve(commands.size() + others.size());
  for (const CommandEntry& command : commands) all.push_back(command.help());
  all.insert(all.end(), others.begin(), others.end());
  return all;
}

std::string page_name(const Help& help) {
  std::string name = help.command;
  std::ranges::replace(name, ' ', '-');
  return name;
}

std::string synopsis(const Help& help) {
  std::string line = help.command + " [FLAGS]";
  for (const PositionalHelp& positional : help.positionals)
    line += positional.is_repeated ? fmt::format(" [{}...]", positional.name) : " " + positional.name;
  return line;
}

std::string names(const FlagHelp& flag) { return join({flag.short_name, flag.name}, ", "); }

std::vector<FooterPart> footer_parts(const Help& help) {
  std::vector<FooterPart> parts;
  std::istringstream footer(help.footer);
  for (std::string line; std::getline(footer, line);) {
    if (line.empty()) continue;
    const bool is_example = line.starts_with(' ');
    if (!is_example || parts.empty() || !parts.back().is_example) parts.push_back({is_example});
    parts.back().lines.emplace_back(trim(line, " "));
  }
  return parts;
}

}  // namespace trainer::manual
