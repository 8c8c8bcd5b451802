#include "support/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <set>

namespace trainer {
namespace {

bool is_continuation(char byte) { return (byte & 0xc0) == 0x80; }

struct Utf8Character {
  char32_t code = 0;  ///< It is 0 for a byte that starts no valid sequence.
  std::size_t bytes = 1;
};

Utf8Character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const std::size_t bytes = std::countl_one(lead);
  if (bytes == 0) return {lead};
  if (bytes == 1 || bytes > 4 || bytes > text.size()) return {};
  char32_t code = lead & (0x7f >> bytes);
  for (const char byte : text.substr(1, bytes - 1)) {
    if (!is_continuation(byte)) return {};
    code = code << 6 | (byte & 0x3f);
  }
  constexpr std::array<char32_t, 5> smallest{0, 0, 0x80, 0x800, 0x10000};
  return code < smallest[bytes] ? Utf8Character{} : Utf8Character{code, bytes};
}

bool is_printable(char32_t code) {
  const auto within = [code](char32_t first, char32_t last) { return code >= first && code <= last; };
  const bool control = code < 0x20 || within(0x7f, 0x9f);
  const bool reorders = within(0x2028, 0x202e) || within(0x2066, 0x2069);
  const bool not_in_xml = within(0xd800, 0xdfff) || within(0xfffe, 0xffff) || code > 0x10ffff;
  return !control && !reorders && !not_in_xml;
}

}  // namespace

std::string printable(std::string_view text, std::size_t limit) {
  const auto plain_ascii = [](char c) { return c >= ' ' && c <= '~'; };
  if (text.size() <= limit && std::all_of(text.begin(), text.end(), plain_ascii)) return std::string(text);
  std::string result;
  for (std::size_t kept = 0; !text.empty(); ++kept) {
    if (kept == limit) return result + "…";
    const auto [code, bytes] = first_character(text);
    const bool blank = code == '\n' || code == '\r' || code == '\t';
    result += is_printable(code) ? text.substr(0, bytes) : blank ? " " : "\uFFFD";
    text.remove_prefix(bytes);
  }
  return result;
}

std::size_t utf8_length(std::string_view text) {
  return text.size() - std::count_if(text.begin(), text.end(), is_continuation);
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

std::string align_columns(std::vector<std::vector<std::string>> rows) {
  std::vector<std::size_t> widths;
  for (std::vector<std::string>& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) {
      row[i] = printable(row[i]);
      widths[i] = std::max(widths[i], utf8_length(row[i]));
    }
  }
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i)
      line += row[i] + std::string(widths[i] + 2 - utf8_length(row[i]), ' ');
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

}  // namespace trainer
