#include "support/text.hpp"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <set>

namespace trainer {
namespace {

bool is_printable(utf8proc_int32_t code) {
  const auto within = [code](int first, int last) { return code >= first && code <= last; };
  const bool control = code < 0x20 || within(0x7f, 0x9f);
  const bool reorders = within(0x2028, 0x202e) || within(0x2066, 0x2069);
  const bool not_in_xml = within(0xfffe, 0xffff);
  return !control && !reorders && !not_in_xml;
}

}  // namespace

std::string printable(std::string_view text, std::size_t limit) {
  const auto plain_ascii = [](char c) { return c >= ' ' && c <= '~'; };
  if (text.size() <= limit && std::all_of(text.begin(), text.end(), plain_ascii)) return std::string(text);
  std::string result;
  for (std::size_t kept = 0; !text.empty(); ++kept) {
    if (kept == limit) return result + "…";
    utf8proc_int32_t code = -1;  // It stays so for a byte that starts no valid sequence.
    const auto* const start = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
    const std::size_t bytes = std::max(utf8proc_iterate(start, std::ssize(text), &code), 1L);
    const bool blank = code == '\n' || code == '\r' || code == '\t';
    result += is_printable(code) ? text.substr(0, bytes) : blank ? " " : "\uFFFD";
    text.remove_prefix(bytes);
  }
  return result;
}

std::string replace_all(std::string_view text,
                        std::initializer_list<std::pair<std::string_view, std::string_view>> replacements) {
  std::string result;
  while (!text.empty()) {
    const auto* const match =
        std::ranges::find_if(replacements, [&](const auto& pair) { return text.starts_with(pair.first); });
    result += match == replacements.end() ? text.substr(0, 1) : match->second;
    text.remove_prefix(match == replacements.end() ? 1 : match->first.size());
  }
  return result;
}

std::size_t utf8_length(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string result;
  for (const std::string& part : parts) {
    if (!result.empty() && !part.empty()) result += separator;
    result += part;
  }
  return result;
}

std::string join_distinct(const std::vector<std::string>& parts, std::size_t limit) {
  std::set<std::string_view> seen;
  std::vector<std::string> named;
  for (const std::string& part : parts) {
    if (!part.empty() && seen.insert(part).second && named.size() < limit) named.push_back(part);
  }
  const std::size_t rest = seen.size() - named.size();
  return join(named, ", ") + (rest > 0 ? fmt::format(" and {} more", rest) : "");
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> fields;
  while (!text.empty()) {
    fields.emplace_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(fields.back().size() + 1, text.size()));
  }
  return fields;
}

TextRows pad_cells(TextRows rows, std::string_view alignments) {
  // A cell that is wider than this overflows its column, since it would otherwise pad every other row.
  constexpr std::size_t max_width = 64;
  for (std::size_t column = 0; column < alignments.size(); ++column) {
    std::size_t width = 0;
    for (const auto& row : rows) width = std::clamp(utf8_length(row.at(column)), width, max_width);
    for (auto& row : rows) {
      std::string& cell = row[column];
      cell.insert(alignments[column] == 'r' ? 0 : cell.size(), width - std::min(width, utf8_length(cell)),
                  ' ');
    }
  }
  return rows;
}

std::string align_columns(TextRows rows, std::string_view alignments) {
  for (std::size_t column = 0; column < alignments.size(); ++column) {
    for (auto& row : rows) row.at(column) = printable(row.at(column));
    if (std::all_of(rows.begin() + 1, rows.end(), [&](const auto& row) { return row[column].empty(); }))
      rows.front()[column].clear();
  }
  std::vector<std::string> lines;
  for (const auto& row : pad_cells(std::move(rows), alignments)) {
    const std::string line = join(row, "  ");
    lines.push_back(line.substr(0, line.find_last_not_of(' ') + 1));
  }
  return join(lines, "\n");
}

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
