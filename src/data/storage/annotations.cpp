#include "data/storage/annotations.hpp"

#include <strings.h>

#include <algorithm>
#include <array>

#include "data/storage/byte_stream.hpp"
#include "support/text_file.hpp"

namespace trainer {
namespace {

constexpr std::size_t npos = std::string_view::npos;
constexpr std::string_view padding = " \t\"'";
constexpr std::string_view delimiters = "\t,;|";
constexpr std::string_view separators = " \t\"',;|";

/// A file name may hold spaces, so it ends at the first separator that follows an image extension.
std::size_t end_of_name(std::string_view line) {
  for (std::size_t end = 1; end <= line.size(); ++end) {
    const bool boundary = end == line.size() || separators.find(line[end]) != npos;
    if (boundary && has_image_extension(line.substr(0, end))) return end;
  }
  return npos;
}

/// The delimiter before the field also ends it, so a class may hold spaces unless they are the delimiter.
std::string_view next_field(std::string_view rest) {
  const std::size_t begin = std::min(rest.find_first_not_of(separators), rest.size());
  const std::size_t delimiter = rest.find_first_of(delimiters);
  const std::string_view ends = delimiter < begin ? rest.substr(delimiter, 1) : " \t";
  if (delimiter < begin && ends != "\t" && rest.find(ends, delimiter + 1) < begin) return {};
  rest.remove_prefix(begin);
  return trim(rest.substr(0, rest.find_first_of(ends)), padding);
}

}  // namespace

bool has_image_extension(std::string_view name) {
  constexpr std::array<std::string_view, 9> extensions{".jpeg", ".jpg", ".png",  ".bmp", ".ppm",
                                                       ".pgm",  ".tif", ".tiff", ".webp"};
  return std::any_of(extensions.begin(), extensions.end(), [&](std::string_view extension) {
    const std::size_t size = extension.size();
    return name.size() > size && strncasecmp(&name[name.size() - size], &extension.front(), size) == 0;
  });
}

Annotations parse_annotations(std::string_view text) {
  const std::string plain = plain_text(text);
  Annotations annotations;
  std::size_t number = 0;
  for (std::string_view rest = plain; !rest.empty();) {
    const std::size_t line_end = std::min(rest.find('\n'), rest.size() - 1) + 1;
    const std::string_view line = trim(trim(rest.substr(0, line_end), "\n"), separators);
    rest.remove_prefix(line_end);
    ++number;

    const std::size_t name_end = end_of_name(line);
    if (name_end == npos || line.starts_with('#')) continue;
    std::string name(line.substr(0, name_end));
    name.erase(0, name.find_last_of("/\\\t") + 1);
    const std::string_view label = next_field(line.substr(name_end));
    if (label.empty() || annotations.emplace(name, label).first->second != label) {
      throw FormatError("line " + std::to_string(number) + " gives " + name +
                        (label.empty() ? " no class" : " a second class"));
    }
  }
  return annotations;
}

}  // namespace trainer
