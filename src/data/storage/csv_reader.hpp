#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace trainer {

/// Reads RFC 4180's records from plain_text(), which must outlive the reader. Blanks around a cell are
/// dropped, as are single quotes around all of it. The delimiter ' ' stands for any run of spaces and tabs.
class CsvReader {
 public:
  CsvReader(std::string_view text, char delimiter) : rest_(text), delimiter_(delimiter) {}

  /// Returns false at the end. Throws FormatError for a quote out of place, or too many cells.
  bool next(std::vector<std::string>& cells);
  /// Returns the line, from 1, on which the last record began.
  std::size_t line() const { return line_; }

 private:
  void skip_blanks();
  std::string read_bare();
  std::string read_quoted();

  std::string_view rest_;
  char delimiter_;
  std::size_t line_ = 0, next_line_ = 1;
};

}  // namespace trainer
