#include "config/loose_toml.hpp"

#include <algorithm>
#include <cctype>
#include <iomanip>
#include <sstream>

#include "support/text_file.hpp"

namespace trainer {
namespace {

constexpr std::size_t npos = std::string_view::npos;

// The byte B becomes U+F700 + B, which in UTF-8 is EF, then 9E or 9F, then B's low six bits.
std::string hide_bytes(std::string_view text) {
  std::string hidden;
  for (const unsigned char byte : text) {
    if (byte < 0x80) {
      hidden += static_cast<char>(byte);
    } else {
      hidden += {'\xef', static_cast<char>(0x9c | byte >> 6), static_cast<char>(byte & 0xbf)};
    }
  }
  return hidden;
}

/// A backslash that begins none of TOML's escapes stands for itself.
std::string with_stray_backslashes_doubled(std::string_view text) {
  std::string result;
  for (std::size_t at = 0; at < text.size(); ++at) {
    result += text[at];
    if (text[at] != '\\') continue;
    const std::string_view next = text.substr(at + 1, 5);
    const bool is_code_point = next.size() == 5 && next.find_first_of("uU") == 0 &&
                               next.find_first_not_of("0123456789abcdefABCDEF", 1) == npos;
    result += is_code_point || next.find_first_of("btnfr\"\\") == 0 ? text[++at] : '\\';
  }
  return result;
}

/// A # within an unquoted word belongs to it, unless what comes before is one of TOML's own unquoted values.
std::string_view without_comment(std::string_view value) {
  const std::string_view before = value.substr(0, value.find('#'));
  if (before == "true" || before == "false" || before.find_first_not_of("0123456789+-_.eE[], \t") == npos)
    return trim(before);
  return trim(value.substr(0, std::min(value.find(" #"), value.find("\t#"))));
}

bool contains(std::string_view text, std::string_view part) { return text.find(part) != npos; }

std::string strict_value(std::string_view value, std::size_t line) {
  if (value.starts_with("“") || value.starts_with("‘")) throw LineError(line, "use plain quotes, \" or '");
  if (value.starts_with('\'') || value.starts_with("\"\"\"")) return std::string(value);
  if (value.starts_with('"')) return with_stray_backslashes_doubled(value);

  const std::string_view word = without_comment(value);
  if (word.empty()) return "{}";
  if (word.starts_with('[') && word.find(']') == npos) return std::string(value);  // The list goes on below.
  if (word.find(" --") != npos || word.ends_with('\\'))
    throw LineError(line, "more follows its value; put one setting on a line");
  std::ostringstream quoted;
  quoted << std::quoted(word);
  return quoted.str();
}

}  // namespace

bool StrictToml::has_key(std::string_view key) const {
  return std::ranges::find(settings, key, &Setting::key) != settings.end();
}

StrictToml make_strict(const std::vector<std::string>& lines) {
  StrictToml strict;
  std::string text;
  std::string_view open_quote;  // It is empty outside a string of several lines.
  for (std::size_t number = 0; const std::string_view line : lines) {
    ++number;
    const std::string_view start = line.substr(std::min(line.find_first_not_of("-\"'"), line.size()));
    if (!open_quote.empty() || start.empty() || std::isalpha(static_cast<unsigned char>(start[0])) == 0) {
      // This is no setting's first line, so it is the library's to judge.
      if (!open_quote.empty() || line.find_first_of("#;") != 0) text += line;
      if (contains(line, open_quote)) open_quote = {};
    } else {
      const std::string_view name = start.substr(0, start.find_first_of(" \t=:"));
      std::string_view value = trim(start.substr(name.size()));
      if (value.starts_with('=') || value.starts_with(':')) value = trim(value.substr(1));
      strict.settings.push_back({number, std::string(trim(name, "\"'")), value.starts_with('\'')});
      text += strict.settings.back().key() + " = " + strict_value(value, number);

      const std::string_view quote = value.substr(0, 3);
      if ((quote == "\"\"\"" || quote == "'''") && !contains(value.substr(3), quote)) open_quote = quote;
    }
    text += '\n';
  }
  strict.text = hide_bytes(text);
  return strict;
}

std::string restore_bytes(std::string_view value) {
  std::string bytes;
  for (std::size_t at = 0; at < value.size(); ++at) {
    const std::string_view rest = value.substr(at);
    if (rest.size() >= 3 && (rest.starts_with("\xef\x9e") || rest.starts_with("\xef\x9f"))) {
      bytes += static_cast<char>((rest[1] & 3) << 6 | (rest[2] & 0x3f));
      at += 2;
    } else {
      bytes += rest[0];
    }
  }
  return bytes;
}

}  // namespace trainer
