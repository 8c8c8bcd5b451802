// The parts of the manual that are generated from the declarations of the flags.
#pragma once

#include <string>
#include <vector>

#include "cli/commands.hpp"
#include "config/help.hpp"

namespace trainer::manual {

struct Programs {
  std::vector<CommandEntry> commands;  ///< Those of trainer, with the default one first.
  std::vector<Help> others;            ///< The programs that have no commands.

  /// Returns the help of the commands, and then that of the other programs.
  std::vector<Help> all() const;
};

/// Returns a name such as "trainer-bench".
std::string page_name(const Help& help);
/// Returns a line such as "trainer pack [FLAGS] SOURCE FILE".
std::string synopsis(const Help& help);
/// Returns a text such as "-o, --output".
std::string names(const FlagHelp& flag);

struct FooterPart {
  bool is_example = false;
  std::vector<std::string> lines;  ///< They are not indented.
};

/// Splits the footer into its paragraphs and its blocks of examples.
std::vector<FooterPart> footer_parts(const Help& help);

/// Returns the man page of one command or program, in roff.
std::string man_page(const Help& help);
/// Returns trainer(1), which lists the commands.
std::string overview_man_page(const Programs& programs);
/// Returns the variables of bash that completion.bash reads.
std::string completion_tables(const Programs& programs);
/// Returns docs/flags.md.
std::string flag_reference(const Programs& programs);

}  // namespace trainer::manual
