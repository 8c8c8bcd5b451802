#include <fmt/format.h>

#include <algorithm>

#include "cli/manual/manual.hpp"
#include "support/text.hpp"

namespace trainer::manual {
namespace {

constexpr const char* introduction = R"(# All flags

<!-- make-manual generates this page from the flags' declarations; see CONTRIBUTING.md. -->

`--help` and the man pages, such as `man trainer-train`, say the same. Defaults stand in brackets. A flag takes `-` or `_`,
and `--flag value` or `--flag=value`; a later one overrides an earlier one.
)";

std::string prose(std::string_view text) {
  return replace_all(
      text,
      {{"\\", "\\\\"}, {"`", "\\`"}, {"*", "\\*"}, {"_", "\\_"}, {"<", "\\<"}, {"|", "\\|"}, {"$", "\\$"}});
}

std::string table_row(const std::string& code, const std::string& text) {
  return fmt::format("| `{}` | {} |\n", replace_all(code, {{"|", "\\|"}}), prose(text));
}

/// Many commands take flags of the first one, which are explained only there.
std::string flag_tables(const Help& help, const Help& first) {
  std::string tables, group;
  std::vector<std::string> shared;
  const auto start_table = [&](const std::string& title) {
    if (title != group) tables += fmt::format("\n| {} | Meaning |\n|---|---|\n", prose(title));
    group = title;
  };
  for (const PositionalHelp& positional : help.positionals) {
    start_table("Arguments");
    tables += table_row(positional.name, positional.text);
  }
  for (const FlagHelp& flag : help.flags) {
    if (flag.name == "--help") continue;
    if (help.command != first.command && std::ranges::count(first.flags, flag) > 0) {
      shared.push_back(fmt::format("`{}`", flag.name));
    } else {
      start_table(flag.group);
      tables += table_row(join({names(flag), flag.placeholder}, " "), flag.text);
    }
  }
  if (shared.empty()) return tables;
  return fmt::format("{}\nAs for [{}](#{}): {}.\n", tables, first.command, page_name(first),
                     join(shared, ", "));
}

std::string footer_text(const Help& help) {
  std::string text;
  for (const auto& [is_example, lines] : footer_parts(help)) {
    const std::string joined = join(lines, "\n");
    text += is_example ? fmt::format("\n```sh\n{}\n```\n", joined) : fmt::format("\n{}\n", prose(joined));
  }
  return text;
}

}  // namespace

std::string flag_reference(const Programs& programs) {
  const std::vector<Help> all = programs.all();
  std::vector<std::string> links;
  std::string sections;
  for (const Help& help : all) {
    links.push_back(fmt::format("[{}](#{})", help.command, page_name(help)));
    sections += fmt::format("\n## {}\n\n`{}`\n\n{}\n{}{}", help.command, synopsis(help),
                            prose(help.description), footer_text(help), flag_tables(help, all.front()));
  }
  return fmt::format("{}\n{}\n{}", introduction, join(links, " ·\n"), sections);
}

}  // namespace trainer::manual
