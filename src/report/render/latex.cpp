#include "report/render/document.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

namespace trainer::report {
namespace {

/// Brackets would start an argument after a line's end, and two hyphens would become a dash.
std::string escape_latex(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 18> replacements{
      {{"\\", R"(\textbackslash{})"},
       {"{", R"(\{)"},
       {"}", R"(\})"},
       {"$", R"(\$)"},
       {"&", R"(\&)"},
       {"#", R"(\#)"},
       {"%", R"(\%)"},
       {"_", R"(\_)"},
       {"^", R"(\textasciicircum{})"},
       {"~", R"(\textasciitilde{})"},
       {"<", R"(\textless{})"},
       {">", R"(\textgreater{})"},
       {"|", R"(\textbar{})"},
       {"[", "{[}"},
       {"]", "{]}"},
       {"-", "-{}"},
       {"×", R"($\times$)"},
       {"–", "--"}}};
  std::string result;
  while (!text.empty()) {
    const auto special =
        std::ranges::find_if(replacements, [&](const auto& pair) { return text.starts_with(pair.first); });
    const bool is_plain = special == replacements.end() || (text.front() == '-' && !text.starts_with("--"));
    result += is_plain ? text.substr(0, 1) : special->second;
    text.remove_prefix(is_plain ? 1 : special->first.size());
  }
  return result;
}

std::string latex_row(std::vector<std::string> cells) {
  for (std::string& cell : cells) cell = escape_latex(cell);
  return fmt::format("    {} \\\\\n", fmt::join(cells, " & "));
}

}  // namespace

std::string to_latex(const Table& table, const std::string& caption) {
  std::string alignments, rows;
  std::vector<std::string> titles;
  for (const auto& [title, align] : table.columns) {
    alignments += align == Table::right ? 'r' : 'l';
    titles.push_back(title);
  }
  for (const Table::Row& row : table.rows) {
    std::vector<std::string> cells;
    cells.reserve(row.cells.size());
    for (const Table::Cell& cell : row.cells) cells.push_back(cell.text);
    rows += latex_row(cells);
  }
  return fmt::format(R"({}
\begin{{table}}[htbp]
  \centering\small
  \caption{{{}}}
  \smallskip
  \begin{{tabular}}{{{}}}
    \hline
{}    \hline
{}    \hline
  \end{{tabular}}
\end{{table}}
)",
                     latex_signature, escape_latex(caption), alignments, latex_row(titles), rows);
}

}  // namespace trainer::report
