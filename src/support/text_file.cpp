#include "support/text_file.hpp"

#include <fmt/format.h>
#include <iconv.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>

#include "support/error.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace trainer {

std::optional<std::string> convert_encoding(std::string_view bytes, const char* from, const char* to) {
  const iconv_t opened = iconv_open(to, from);
  if (reinterpret_cast<std::intptr_t>(opened) == -1)
    throw Error(fmt::format("iconv cannot turn {} into {}; install the C library's gconv modules", from, to));
  const std::unique_ptr<void, decltype(&iconv_close)> converter(opened, iconv_close);
  std::string text(4 * bytes.size(), '\0');
  char* in = const_cast<char*>(bytes.data());  // iconv() does not write to its input.
  char* out = text.data();
  std::size_t in_left = bytes.size(), out_left = text.size();
  if (iconv(converter.get(), &in, &in_left, &out, &out_left) == static_cast<std::size_t>(-1))
    return std::nullopt;
  return text.substr(0, text.size() - out_left);
}

std::string_view trim(std::string_view text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
  return text.substr(0, text.find_last_not_of(characters) + 1);
}

std::string plain_text(std::string_view bytes, const std::string& name) {
  const bool is_utf16 = bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
  const std::optional<std::string> converted = is_utf16 ? convert_encoding(bytes, "UTF-16", "UTF-8") : "";
  if (!converted)
    throw InputError(name + " begins as UTF-16, but is damaged or goes on otherwise; save it as UTF-8");
  using Replacement = std::pair<std::string_view, char>;
  constexpr std::array<Replacement, 4> replacements{
      {{"\r\n", '\n'}, {"\r", '\n'}, {"\xef\xbb\xbf", ' '}, {"\xc2\xa0", ' '}}};
  std::string plain;
  for (std::string_view rest = is_utf16 ? std::string_view(*converted) : bytes; !rest.empty();) {
    const auto* found = std::find_if(replacements.begin(), replacements.end(),
                                     [&](const Replacement& pair) { return rest.starts_with(pair.first); });
    plain += found == replacements.end() ? rest[0] : found->second;
    rest.remove_prefix(found == replacements.end() ? 1 : found->first.size());
  }
  return plain;
}

std::vector<std::string> read_lines(const std::string& path, std::size_t most_mebibytes) {
  constexpr std::ptrdiff_t most_lines = 4'000'000;
  const std::string text = plain_text(read_file(path, most_mebibytes), path);
  if (text.find('\0') != std::string::npos)
    throw InputError(fmt::format("{} is not a text file; check the path, or save it as UTF-8", path));
  if (std::ranges::count(text, '\n') > most_lines)
    throw InputError(fmt::format("{} is past the limit of {} lines; check the path", path, most_lines));
  std::vector<std::string> lines = split(text, '\n');
  for (std::string& line : lines) line = std::string(trim(line));
  return lines;
}

}  // namespace trainer
