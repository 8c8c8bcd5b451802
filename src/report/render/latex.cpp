#include "report/render/document.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace trainer::report {
namespace {

/// Brackets would start an argument after a line's end, and two hyphens would become a dash.
std::string escape_latex(std::string_view text) {
  const std::string escaped = replace_all(text, {{"\\", R"(\textbackslash{})"},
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
                                                 {"--", "-{}-"},
                                                 {"×", R"($\times$)"}});
  // Three hyphens in a row have left two.
  return replace_all(escaped, {{"--", "-{}-"}, {"–", "--"}});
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
