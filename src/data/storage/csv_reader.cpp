#include "data/storage/csv_reader.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "data/storage/byte_stream.hpp"
#include "support/text_file.hpp"

namespace trainer {

bool CsvReader::next(std::vector<std::string>& cells) {
  constexpr std::size_t most_cells = 100'000;
  if (rest_.empty()) return false;
  cells.clear();
  line_ = next_line_++;
  while (cells.size() < most_cells) {
    skip_blanks();
    cells.push_back(rest_.starts_with('"') ? read_quoted() : read_bare());
    const bool has_gap = rest_.starts_with(' ') || rest_.starts_with('\t');
    skip_blanks();
    if (rest_.empty()) return true;
    if (delimiter_ == ' ' && has_gap && rest_[0] != '\n') continue;
    const char end = rest_[0];
    rest_.remove_prefix(1);
    if (end == '\n') return true;
    if (end != delimiter_)
      throw FormatError(
          fmt::format("line {} has text after a closing quote; double a quote within a cell", line_));
  }
  throw FormatError(
      fmt::format("line {} is past the limit of {} columns; check the file", line_, most_cells));
}

void CsvReader::skip_blanks() {
  rest_.remove_prefix(std::min(rest_.find_first_not_of(delimiter_ == '\t' ? " " : " \t"), rest_.size()));
}

std::string CsvReader::read_bare() {
  const auto is_end = [&](char c) {
    return c == '\n' || c == delimiter_ || (c == '\t' && delimiter_ == ' ');
  };
  const std::size_t size = std::ranges::find_if(rest_, is_end) - rest_.begin();
  const std::string_view cell = trim(rest_.substr(0, size));
  rest_.remove_prefix(size);
  const bool is_wrapped = cell.size() > 2 && cell.front() == '\'' && cell.back() == '\'';
  return std::string(is_wrapped ? cell.substr(1, cell.size() - 2) : cell);
}

std::string CsvReader::read_quoted() {
  std::string cell;
  while (rest_.starts_with('"')) {
    const std::size_t end = rest_.find('"', 1);
    if (end == std::string_view::npos)
      throw FormatError(fmt::format("line {} has a quote that is not closed; close it", line_));
    cell += rest_.substr(1, end - 1);
    rest_.remove_prefix(end + 1);
    if (rest_.starts_with('"')) cell += '"';
  }
  next_line_ += std::ranges::count(cell, '\n');
  return std::string(trim(cell, " \t\n"));
}

}  // namespace trainer
