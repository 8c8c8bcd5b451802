#include "support/csv.hpp"

namespace trainer {

/// A spreadsheet runs a cell that starts like a formula, quoted or not; an apostrophe makes it text. Where
/// the list separator is a semicolon, a cell starts after each of those too.
std::string quote_csv(std::string_view text) {
  std::string safe;
  bool at_start = true;
  for (const char c : text) {
    if (at_start && std::string_view("=+-@\t\r").find(c) != std::string_view::npos) safe += '\'';
    at_start = c == ';' || (at_start && (c == ' ' || c == '"'));
    safe.append(c == '"' ? 2 : 1, c);
  }
  return safe.find_first_of(",;\"\r\n") == std::string::npos ? safe : '"' + safe + '"';
}

std::string csv_line(const std::vector<std::string>& cells) {
  std::string line;
  for (const std::string& cell : cells) line += (&cell == cells.data() ? "" : ",") + quote_csv(cell);
  return line + '\n';
}

}  // namespace trainer
