#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace trainer {

/// Returns one line of valid UTF-8 with nothing that controls a terminal or reorders text, cut to `limit`
/// characters. All text from outside passes through here once; each output format then escapes its own
/// syntax.
std::string printable(std::string_view text, std::size_t limit = 1000);

/// Goes through the text once, and at each place takes the first replacement that matches.
std::string replace_all(std::string_view text,
                        std::initializer_list<std::pair<std::string_view, std::string_view>> replacements);

/// Quotes any text so that a POSIX shell reads it as one word.
inline std::string shell_quoted(const std::string& text) {
  return "'" + replace_all(text, {{"'", R"('\'')"}}) + "'";
}

/// Returns the number of characters in UTF-8 text.
std::size_t utf8_length(std::string_view text);

/// Leaves out empty parts.
std::string join(const std::vector<std::string>& parts, std::string_view separator);

/// Lists the first `limit` distinct parts in order and counts the rest, as in "a, b and 3 more".
std::string join_distinct(const std::vector<std::string>& parts, std::size_t limit);

/// A separator at the end of the text starts no further field.
std::vector<std::string> split(std::string_view text, char separator);

using TextRows = std::vector<std::vector<std::string>>;

/// Makes the cells of each column equally wide. `alignments` has an `l` or an `r` for each column.
TextRows pad_cells(TextRows rows, std::string_view alignments);

/// Returns lines of printable() cells. The first row has the titles, and a column with nothing else is left
/// out.
std::string align_columns(TextRows rows, std::string_view alignments);

/// Returns a cell that a spreadsheet reads as this text, and does not run.
std::string quote_csv(std::string_view text);

/// Quotes the cells, and ends the line.
std::string csv_line(const std::vector<std::string>& cells);

}  // namespace trainer
