#include "support/text_file.hpp"

#include <fmt/format.h>
#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <memory>
#include <sstream>

#include "support/error.hpp"
#include "support/files.hpp"

namespace trainer {
namespace {

using Converter = std::unique_ptr<void, decltype(&iconv_close)>;

/// Returns null if this system's iconv lacks either encoding.
Converter open_converter(const char* to, const char* from) {
  const iconv_t converter = iconv_open(to, from);
  return {reinterpret_cast<std::intptr_t>(converter) == -1 ? nullptr : converter, iconv_close};
}

/// An unpaired surrogate becomes U+FFFD, and a character that the end of the file cuts off is dropped.
std::string utf16_to_utf8(std::string_view bytes, const char* encoding) {
  const Converter converter = open_converter("UTF-8", encoding);
  if (!converter)
    throw Error(fmt::format("this system's iconv cannot decode {}; save the file as UTF-8", encoding));

  constexpr std::string_view replacement = "\xef\xbf\xbd";
  std::string text(bytes.size() / 2 * 3, '\0');  // Two bytes of UTF-16 yield at most three of UTF-8.
  char* in = const_cast<char*>(bytes.data());    // iconv() does not write to its input.
  char* out = text.data();
  std::size_t in_left = bytes.size(), out_left = text.size();
  while (iconv(converter.get(), &in, &in_left, &out, &out_left) == static_cast<std::size_t>(-1) &&
         errno == EILSEQ) {
    in += 2;
    in_left -= 2;
    out += replacement.copy(out, out_left);
    out_left -= replacement.size();
  }
  text.resize(text.size() - out_left);
  return text;
}

/// Bytes without a UTF-16 byte order mark are not validated, since a path in a file may have any encoding.
std::string decode(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe")) return utf16_to_utf8(bytes.substr(2), "UTF-16LE");
  if (bytes.starts_with("\xfe\xff")) return utf16_to_utf8(bytes.substr(2), "UTF-16BE");
  return std::string(bytes);
}

}  // namespace

std::string_view trim(std::string_view text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
  return text.substr(0, text.find_last_not_of(characters) + 1);
}

std::string plain_text(std::string_view bytes) {
  const std::string text = decode(bytes);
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

std::string to_windows_1252(std::string_view text) {
  const Converter converter = open_converter("CP1252//TRANSLIT", "UTF-8");
  if (!converter)
    throw Error("this system's iconv lacks the encoding CP1252; install the C library's gconv modules");
  std::string result(8 * text.size(), '\0');  // No character is spelled out at a greater length.
  char* in = const_cast<char*>(text.data());
  char* out = result.data();
  std::size_t in_left = text.size(), out_left = result.size();
  // GNU libiconv stops at a character that it has no like one for.
  while (iconv(converter.get(), &in, &in_left, &out, &out_left) == static_cast<std::size_t>(-1) &&
         errno == EILSEQ) {
    if (const bool starts_character = (*in & 0xc0) != 0x80; starts_character) {
      *out++ = '?';
      --out_left;
    }
    ++in;
    --in_left;
  }
  result.resize(result.size() - out_left);
  return result;
}

std::vector<std::string> read_lines(const std::string& path) {
  constexpr std::size_t largest = 8 << 20;
  const MappedFile file(path);
  const std::string text = plain_text(file.text().substr(0, largest));
  if (file.text().size() > largest || text.find('\0') != std::string::npos)
    throw InputError(fmt::format("{} is not a short text file; check the path", path));
  std::istringstream stream(text);
  std::vector<std::string> lines;
  for (std::string line; std::getline(stream, line);) lines.emplace_back(trim(line));
  return lines;
}

}  // namespace trainer
