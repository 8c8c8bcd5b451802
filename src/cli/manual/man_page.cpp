#include <fmt/format.h>

#include "cli/manual/manual.hpp"
#include "support/text.hpp"
#include "support/version.hpp"

namespace trainer::manual {
namespace {

/// Escapes one line, so that what a user copies from the page is the ASCII that a shell expects.
std::string roff(std::string_view line) {
  return (line.starts_with('.') ? R"(\&)" : "") + replace_all(line, {{"\\", R"(\e)"},
                                                                     {"-", R"(\-)"},
                                                                     {"'", R"(\(aq)"},
                                                                     {"`", R"(\(ga)"},
                                                                     {"~", R"(\(ti)"},
                                                                     {"^", R"(\(ha)"}});
}

/// Hyphenation is turned off, since it would split the names of flags.
std::string page_head(const std::string& name, std::string_view summary) {
  return fmt::format(".TH {} 1 \"\" \"trainer {}\"\n.nh\n.ad l\n.SH NAME\n{} \\- {}\n", roff(name), version(),
                     roff(name), roff(summary));
}

std::string list_item(const std::string& term, const std::string& placeholder, const std::string& text) {
  return fmt::format(
      ".TP\n\\fB{}\\fR{}\n{}\n", roff(term),
      placeholder.empty() ? "" : fmt::format(" \\fI{}\\fR", replace_all(roff(placeholder), {{"|", "|\\:"}})),
      roff(text));
}

std::string options_section(const Help& help) {
  std::string section = ".SH OPTIONS\nDefaults stand in brackets.\n";
  for (const PositionalHelp& positional : help.positionals)
    section += list_item(positional.name, "", positional.text);
  std::string group = help.flags.front().group;
  for (const FlagHelp& flag : help.flags) {
    if (flag.group != group) section += fmt::format(".SS {}\n", roff(flag.group));
    group = flag.group;
    section += list_item(names(flag), flag.placeholder, flag.text);
  }
  return section;
}

std::string usage_section(const Help& help) {
  std::vector<std::string> paragraphs;
  for (const auto& [is_example, lines] : footer_parts(help)) {
    std::string text;
    for (const std::string& line : lines) text += roff(line) + "\n";
    paragraphs.push_back(is_example ? fmt::format(".RS 2\n.EX\n{}.EE\n.RE\n", text) : text);
  }
  return ".SH USAGE\n" + join(paragraphs, ".PP\n");
}

std::string see_also(const std::vector<std::string>& pages) {
  std::string section = ".SH SEE ALSO\n";
  for (const std::string& page : pages) section += fmt::format(".BR {} (1),\n", roff(page));
  return section + "and the manual in\n.I share/trainer/docs\nof the install.\n";
}

}  // namespace

std::string man_page(const Help& help) {
  const std::string& description = help.description;
  const std::size_t first_sentence = (description + " ").find(". ");
  return fmt::format("{}.SH SYNOPSIS\n{}\n.SH DESCRIPTION\n{}\n{}{}{}",
                     page_head(page_name(help), description.substr(0, first_sentence)), roff(synopsis(help)),
                     roff(description), usage_section(help), options_section(help), see_also({"trainer"}));
}

std::string overview_man_page(const Programs& programs) {
  std::string page = page_head("trainer", "Trains ResNets data-parallel, and measures how they scale");
  page += R"(.SH SYNOPSIS
trainer [COMMAND] [FLAGS]
.br
trainer \-\-version
.SH DESCRIPTION
It runs alone, or under srun or mpirun.
A flag takes \- or _, and a later one overrides an earlier one.
Each command has a page with its flags, such as
.BR trainer\-train (1).
.SH COMMANDS
)";
  for (const CommandEntry& command : programs.commands)
    page += list_item(name_of(command.command), "", command.summary);
  page += ".SH EXIT STATUS\n";
  page += list_item("0", "", "Done");
  page +=
      list_item("1", "", "Failed, as when the loss turns NaN or a rank stalls, or a screen finds a bad node");
  page += list_item("2", "", "Bad usage or bad input");
  page += list_item("75", "", "Stopped early with a checkpoint; run it again");
  std::vector<std::string> pages;
  for (const Help& help : programs.all()) pages.push_back(page_name(help));
  return page + see_also(pages);
}

}  // namespace trainer::manual
