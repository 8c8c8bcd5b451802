#include "data/storage/annotations.hpp"

#include <fmt/format.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <optional>
#include <unordered_map>

#include "data/storage/byte_stream.hpp"
#include "data/storage/file_names.hpp"
#include "support/text_file.hpp"

namespace trainer {
namespace {

using Fields = std::vector<std::string_view>;

constexpr std::size_t npos = std::string_view::npos;
constexpr std::string_view delimiters = "\t,;|";
constexpr std::string_view separators = " \t\"',;|";

/// A file name may hold spaces and commas, so it ends at the first separator that follows an image extension.
std::size_t end_of_name(std::string_view line) {
  for (std::size_t end = 1; end <= line.size(); ++end) {
    const bool boundary = end == line.size() || separators.find(line[end]) != npos;
    if (boundary && has_image_extension(line.substr(0, end))) return end;
  }
  return npos;
}

/// The first delimiter after the name is the line's, so a class may hold spaces unless they are the
/// delimiter.
char delimiter_of(std::string_view line) {
  if (const std::size_t name_end = end_of_name(line); name_end != npos) {
    const std::size_t next_field = line.find_first_not_of(separators, name_end);
    const std::size_t delimiter = line.find_first_of(delimiters, name_end);
    if (delimiter < next_field) return line[delimiter];
    if (next_field != npos) return ' ';
  }
  const std::size_t delimiter = line.find_first_of(line.find('\t') == npos ? delimiters : "\t");
  return delimiter == npos ? ' ' : line[delimiter];
}

/// Runs of blanks count as one delimiter, and a field in double quotes may hold any.
Fields split_fields(std::string_view line, char delimiter) {
  const std::string_view ends = delimiter == ' ' ? " \t" : std::string_view(&delimiter, 1);
  Fields fields;
  for (std::size_t begin = 0; begin <= line.size();) {
    const std::size_t first = std::min(line.find_first_not_of(' ', begin), line.size());
    const std::size_t quote_end = line.substr(first).starts_with('"') ? line.find('"', first + 1) : npos;
    const std::size_t end =
        std::min(line.find_first_of(ends, quote_end == npos ? begin : quote_end), line.size());
    const std::string_view field = trim(line.substr(begin, end - begin), " \t\"'");
    if (!field.empty() || (delimiter != ' ' && delimiter != '\t')) fields.push_back(field);
    begin = end + 1;
  }
  return fields;
}

/// Kaggle follows a class with the four corners of a box, and may repeat both.
std::string_view without_boxes(std::string_view label) {
  const Fields words = split_fields(label, ' ');
  const auto is_number = [](std::string_view word) { return word.find_first_not_of("0123456789") == npos; };
  return words.size() >= 5 && std::all_of(&words[1], &words[1] + 4, is_number) ? words[0] : label;
}

class AnnotationParser {
 public:
  explicit AnnotationParser(const std::vector<std::string_view>& images) {
    for (const std::string_view image : images) by_stem_.emplace(without_extension(image), image);
    for (const std::string_view image : images) by_stem_[image] = image;
  }

  void add_line(std::string_view line, std::size_t number) {
    if (line.starts_with('#')) return;
    const char delimiter = delimiter_of(line);
    Fields fields = split_fields(line, delimiter);
    if (fields.empty()) return;
    join_name(fields);
    // A title above the table may have the word "labels" in it too, but not the table's shape.
    const bool fits_header = header_ && header_->delimiter == delimiter && header_->columns == fields.size();
    const Header header = fits_header ? *header_ : Header();
    const std::optional<std::size_t> column = find_name(fields, header);
    if (!column) return note_header(fields, delimiter);
    has_rows_ = true;
    stem_column_ = has_image_extension(fields[*column]) ? std::nullopt : column;

    const std::string_view written = base_name(fields[*column]);
    const std::string_view name = by_stem_.contains(written) ? by_stem_.at(written) : written;
    const std::string_view label = without_boxes(find_label(fields, *column, header));
    if (label.empty() || annotations_.emplace(name, label).first->second != label) {
      throw FormatError(
          fmt::format("line {} gives {} {}", number, name, label.empty() ? "no class" : "a second class"));
    }
  }

  Annotations take() { return std::move(annotations_); }

 private:
  struct Header {
    char delimiter = 0;
    std::size_t columns = 0;
    std::size_t label_column = npos;
    std::size_t first_column = 0;  ///< pandas numbers its rows in a first column without a title.
  };

  static std::string_view base_name(std::string_view path) {
    return path.substr(path.find_last_of("/\\") + 1);
  }

  /// Puts together a name that holds the delimiter without quotes.
  void join_name(Fields& fields) const {
    const auto last = std::ranges::find_if(fields, has_image_extension);
    for (auto first = fields.begin(); last != fields.end() && first != last; ++first) {
      const std::string_view joined(first->begin(), last->end());
      if (!by_stem_.contains(base_name(joined)) || base_name(joined).size() <= last->size()) continue;
      *first = joined;
      fields.erase(first + 1, last + 1);
      return;
    }
  }

  std::optional<std::size_t> find_name(const Fields& fields, const Header& header) const {
    if (const auto found = std::ranges::find_if(fields, has_image_extension); found != fields.end())
      return found - fields.begin();
    // Once a column has had names without extensions, any other word in it is an image that is missing.
    if (stem_column_ && *stem_column_ < fields.size() && fields.size() > 1 && !fields[*stem_column_].empty())
      return std::ranges::any_of(fields, is_label_title) ? std::nullopt : stem_column_;
    for (std::size_t column = header.first_column; column < fields.size(); ++column) {
      if (column != header.label_column && by_stem_.contains(base_name(fields[column]))) return column;
    }
    return std::nullopt;
  }

  static bool is_label_title(std::string_view title) {
    return std::ranges::any_of(
        std::array{"label", "labels", "class", "class_name", "category", "target", "wnid", "synset",
                   "PredictionString"},
        [&](const char* known) { return strcasecmp(std::string(title).c_str(), known) == 0; });
  }

  void note_header(const Fields& fields, char delimiter) {
    const auto title = std::ranges::find_if(fields, is_label_title);
    if (has_rows_ || title == fields.end()) return;
    header_ = {delimiter, fields.size(), static_cast<std::size_t>(title - fields.begin()),
               fields[0].empty() ? 1U : 0U};
  }

  static std::string_view find_label(const Fields& fields, std::size_t name, const Header& header) {
    if (header.label_column != npos && header.label_column != name) return fields[header.label_column];
    if (name + 1 < fields.size()) return fields[name + 1];
    return name > 0 ? fields[name - 1] : "";
  }

  std::unordered_map<std::string_view, std::string_view> by_stem_;  ///< It has the whole names as keys too.
  std::optional<Header> header_;
  bool has_rows_ = false;
  std::optional<std::size_t> stem_column_;
  Annotations annotations_;
};

}  // namespace

Annotations parse_annotations(std::string_view text, const std::vector<std::string_view>& images) {
  const std::string plain = plain_text(text, "the list of labels");
  AnnotationParser parser(images);
  std::size_t number = 0;
  for (std::string_view rest = plain; !rest.empty();) {
    const std::size_t line_end = std::min(rest.find('\n'), rest.size() - 1) + 1;
    parser.add_line(trim(rest.substr(0, line_end), " \t\n"), ++number);
    rest.remove_prefix(line_end);
  }
  return parser.take();
}

}  // namespace trainer
