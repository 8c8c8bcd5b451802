#include "report/render/document.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

namespace trainer::report {
namespace {

/// pdflatex stops at a letter that its fonts lack, so such a letter becomes its code point.
std::string spell_out_foreign_letters(std::string_view text) {
  constexpr std::string_view known =
      "ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿ"
      "ĆćČčĞğİıŁłŃńŐőŒœŘřŚśŞşŠšŰűŹźŻżŽž—…";
  std::string result;
  while (!text.empty()) {
    const int bytes = std::max(std::countl_one(static_cast<unsigned char>(text[0])), 1);
    const std::string_view letter = text.substr(0, bytes);
    text.remove_prefix(letter.size());
    if (bytes == 1 || known.find(letter) != std::string_view::npos) {
      result += letter;
      continue;
    }
    int code = letter[0] & 0x7f >> bytes;
    for (const char byte : letter.substr(1)) code = code << 6 | (byte & 0x3f);
    result += fmt::format("(U+{:04X})\\hspace{{0pt}}", code);
  }
  return result;
}

/// Brackets would start an argument after a line's end, and hyphens and quotes would form ligatures.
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
                                                 {"`", "{`}"},
                                                 {"'", "{'}"},
                                                 {"\"", R"(\texttt{\symbol{34}})"},
                                                 {"--", "-{}-"},
                                                 {"×", R"($\times$)"}});
  // Three hyphens in a row have left two.
  return spell_out_foreign_letters(replace_all(escaped, {{"--", "-{}-"}, {"–", "--"}}));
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
