#include <fmt/format.h>

#include "cli/manual/manual.hpp"
#include "support/text.hpp"

namespace trainer::manual {
namespace {

std::string table_entry(const std::string& key, const std::string& value) {
  return fmt::format("  ['{}']='{}'\n", key, value);
}

}  // namespace

std::string completion_tables(const Programs& programs) {
  std::vector<std::string> commands;
  commands.reserve(programs.commands.size());
  for (const CommandEntry& command : programs.commands) commands.emplace_back(name_of(command.command));

  std::string flag_lists, placeholders;
  for (const Help& help : programs.all()) {
    std::vector<std::string> flags;
    for (const FlagHelp& flag : help.flags) {
      flags.push_back(flag.name);
      if (flag.placeholder.empty()) continue;
      for (const std::string& name : {flag.name, flag.short_name}) {
        if (!name.empty()) placeholders += table_entry(join({help.command, name}, " "), flag.placeholder);
      }
    }
    flag_lists += table_entry(help.command, join(flags, " "));
    if (!help.positionals.empty()) placeholders += table_entry(help.command, "PATH");
  }
  return fmt::format(
      "# shellcheck shell=bash disable=SC2034\n"
      "# make-manual generates these tables for the completion of trainer's command lines.\n"
      "_trainer_commands='{}'\ndeclare -gA _trainer_flags=(\n{})\ndeclare -gA _trainer_placeholders=(\n{})\n",
      join(commands, " "), flag_lists, placeholders);
}

}  // namespace trainer::manual
