#include "support/text_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "support/error.hpp"
#include "support/files.hpp"

namespace trainer {
namespace {

void append_utf8(std::string& text, char32_t code) {
  constexpr std::array<char32_t, 4> first_byte{0, 0xc0, 0xe0, 0xf0};
  int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(first_byte.at(more) | code >> 6 * more);
  while (more-- > 0) text += static_cast<char>(0x80 | (code >> 6 * more & 0x3f));
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](std::size_t at) -> char32_t {
    const auto byte = [&](bool second) { return static_cast<unsigned char>(bytes[at + (second ? 1 : 0)]); };
    return byte(!big_endian) << 8 | byte(big_endian);
  };
  std::string text;
  for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if ((code & 0xfc00) == 0xd800 && at + 3 < bytes.size()) {
      at += 2;
      code = 0x10000 + ((code & 0x3ff) << 10) + (unit(at) & 0x3ff);
    }
    append_utf8(text, code);
  }
  return text;
}

}  // namespace

std::string_view trim(std::string_view text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
  return text.substr(0, text.find_last_not_of(characters) + 1);
}

std::string plain_text(std::string_view bytes) {
  const bool utf16 = bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
  const std::string text = utf16 ? from_utf16(bytes.substr(2), bytes[0] == '\xfe') : std::string(bytes);

  using Replacement = std::pair<std::string_view, char>;
  constexpr std::array<Replacement, 4> replacements{
      {{"\r\n", '\n'}, {"\r", '\n'}, {"\xef\xbb\xbf", ' '}, {"\xc2\xa0", ' '}}};
  std::string plain;
  for (std::string_view rest = text; !rest.empty();) {
    const auto* found = std::find_if(replacements.begin(), replacements.end(),
                                     [&](const Replacement& pair) { return rest.starts_with(pair.first); });
    plain += found == replacements.end() ? rest[0] : found->second;
    rest.remove_prefix(found == replacements.end() ? 1 : found->first.size());
  }
  return plain;
}

std::vector<std::string> read_lines(const std::filesystem::path& path) {
  constexpr std::size_t largest = 8 << 20;
  const MappedFile file(path);
  const std::string text = plain_text(file.text().substr(0, largest));
  if (file.text().size() > largest || text.find('\0') != std::string::npos)
    throw InputError(fmt::format("{} is not a short text file; check the path", path.string()));
  std::istringstream stream(text);
  std::vector<std::string> lines;
  for (std::string line; std::getline(stream, line);) lines.emplace_back(trim(line));
  return lines;
}

}  // namespace trainer
