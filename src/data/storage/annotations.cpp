#include "data/storage/annotations.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <tuple>
#include <unordered_map>

#include "data/storage/byte_stream.hpp"
#include "data/storage/class_names.hpp"
#include "data/storage/csv_reader.hpp"
#include "data/storage/file_names.hpp"
#include "data/storage/label_values.hpp"
#include "support/text.hpp"
#include "support/text_file.hpp"

namespace trainer {
namespace {

using Cells = std::vector<std::string>;

std::string_view base_name(std::string_view path) { return path.substr(path.find_last_of("/\\") + 1); }
bool has_file_name(const Cells& cells) { return std::ranges::any_of(cells, has_image_extension); }
bool is_filled(const std::string& cell) { return !cell.empty(); }

bool is_digits(std::string_view word) {
  return !word.empty() && word.find_first_not_of("0123456789") == std::string_view::npos;
}

/// Returns the title in small letters, so that "Class Name" and class_name are the same.
std::string plain_title(std::string_view title) { return join(words_of(title), ""); }

bool is_label_title(std::string_view title) {
  constexpr std::array known{"label",  "labels", "class",  "classname",       "category",
                             "target", "wnid",   "synset", "predictionstring"};
  return std::ranges::count(known, plain_title(title)) > 0;
}

bool is_name_title(std::string_view title) {
  constexpr std::array known{"id",    "name",    "file",      "filename",  "fname", "filepath", "path",
                             "image", "imageid", "imagename", "imagepath", "img",   "imagefile"};
  return std::ranges::count(known, plain_title(title)) > 0;
}

/// pandas and R number their rows in a first column, which gets such a title once it is read back.
bool is_index_title(const std::string& title) {
  return title.empty() || title == "index" || title.starts_with("Unnamed: ");
}

/// Kaggle follows a class with the four corners of a box, and may repeat both.
std::string without_boxes(const std::string& label) {
  const Cells words = split(label, ' ');
  const bool has_box = words.size() >= 5 && std::all_of(&words[1], &words[1] + 4, is_digits);
  return has_box && words.size() % 5 == 0 ? words[0] : label;
}

/// Goes through the text several times, so that it never holds more than a row.
class LabelTable {
 public:
  LabelTable(std::string_view text, const std::vector<std::string_view>& images, const LabelColumn& wanted)
      : text_(text), images_(images), wanted_(wanted) {
    numbers_.reserve(2 * images.size());
    for (std::size_t image = 0; image < images.size(); ++image) numbers_[images[image]] = image;
    for (std::size_t image = 0; image < images.size(); ++image)
      numbers_.emplace(without_extension(images[image]), image);
  }

  Annotations read() {
    find_delimiter();
    if (survey_.first_row.empty()) return {};
    find_header();
    find_name_column();
    return read_rows(wanted_.name.empty() ? find_label_column() : chosen_column());
  }

 private:
  /// This is what the text looks like when it is split at one delimiter.
  struct Survey {
    char delimiter = ' ';
    std::size_t rows = 0;   ///< It counts the records that name an image and have another cell.
    std::size_t known = 0;  ///< These of them name one of the given images.
    Cells first_row;
    std::size_t first_line = 0;
    std::size_t most_filled = 0;
  };

  std::optional<std::size_t> image_in(std::string_view cell) const {
    const auto found = numbers_.find(base_name(cell));
    return found == numbers_.end() ? std::nullopt : std::optional(found->second);
  }

  bool names_image(const std::string& cell) const { return has_image_extension(cell) || image_in(cell); }
  bool is_comment(const Cells& cells) const { return cells[0].starts_with('#') && !image_in(cells[0]); }

  /// Puts together a name that begins the row and holds the delimiter without quotes.
  void join_name(Cells& cells, char delimiter) const {
    const auto last = std::ranges::find_if(cells, has_image_extension);
    if (last == cells.begin() || last == cells.end() || last + 1 == cells.end() || base_name(*last) != *last)
      return;
    std::string name = fmt::to_string(fmt::join(cells.begin(), last + 1, std::string_view(&delimiter, 1)));
    if (!image_in(name)) return;
    *last = std::move(name);
    cells.erase(cells.begin(), last);
  }

  /// `visit` takes the cells and the line of each record, and returns false to stop.
  template <typename Visit>
  void for_each_record(char delimiter, const Visit& visit) const {
    CsvReader reader(text_, delimiter);
    for (Cells cells; reader.next(cells);) {
      join_name(cells, delimiter);
      if (has_aligned_tabs_ && std::ranges::any_of(cells, is_filled)) std::erase(cells, "");
      if (!visit(cells, reader.line())) return;
    }
  }

  /// The same for the records below the header, which are made as wide as the first.
  template <typename Visit>
  void for_each_row(const Visit& visit) const {
    for_each_record(survey_.delimiter, [&](Cells& cells, std::size_t line) {
      if (line <= header_line_ || is_comment(cells)) return true;
      cells.resize(std::max({cells.size(), header_.size(), survey_.first_row.size()}));
      return visit(cells, line);
    });
  }

  /// The delimiter is the one that sets off the most names of images.
  void find_delimiter() {
    constexpr std::size_t enough_rows = 1000;
    std::string problem;
    for (const char delimiter : std::string_view("\t,;| ")) {
      if (delimiter != ' ' && text_.find(delimiter) == std::string_view::npos) continue;
      Survey survey{delimiter};
      try {
        for_each_record(delimiter, [&](const Cells& cells, std::size_t line) {
          if (cells.size() < 2 || is_comment(cells) ||
              std::ranges::none_of(cells, [&](auto& cell) { return names_image(cell); }))
            return true;
          if (std::ranges::any_of(cells, [&](auto& cell) { return image_in(cell).has_value(); }))
            ++survey.known;
          // pandas calls its columns 0 and 1, which may be images' names without their extensions.
          if (survey.rows++ == 0 || (has_file_name(cells) && !has_file_name(survey.first_row)))
            std::tie(survey.first_row, survey.first_line) = std::tie(cells, line);
          survey.most_filled =
              std::max<std::size_t>(survey.most_filled, std::ranges::count_if(cells, is_filled));
          return survey.known < enough_rows;
        });
      } catch (const FormatError& error) {
        if (problem.empty()) problem = error.what();
      }
      if (std::tie(survey.known, survey.rows) > std::tie(survey_.known, survey_.rows))
        survey_ = std::move(survey);
    }
    if (survey_.rows == 0 && !problem.empty()) throw FormatError(problem);
    // Where tabs line up two columns, their number means nothing.
    if (survey_.delimiter == '\t' && survey_.most_filled <= 2 &&
        text_.find("\t\t") != std::string_view::npos) {
      has_aligned_tabs_ = true;
      std::erase(survey_.first_row, "");
    }
  }

  /// The header is a record above the first image: the last with a known title, or else the first of its
  /// width.
  void find_header() {
    const auto is_known = [&](const std::string& title) {
      return is_name_title(title) || is_label_title(title) || (is_filled(title) && title == wanted_.name);
    };
    const std::size_t width = survey_.first_row.size();
    for_each_record(survey_.delimiter, [&](Cells& cells, std::size_t line) {
      if (line >= survey_.first_line) return false;
      const bool is_remark = is_comment(cells);
      // NumPy writes its header as a comment, and R has no title for the rows' numbers.
      if (is_remark) cells[0] = std::string(trim(cells[0], "# "));
      if (is_remark && cells[0].empty() && survey_.delimiter == ' ') cells.erase(cells.begin());
      if (cells.size() + 1 == width && is_digits(survey_.first_row[0]) &&
          has_image_extension(survey_.first_row[1]))
        cells.insert(cells.begin(), "");
      if (std::ranges::count_if(cells, is_filled) < 2) return true;
      // Words of a sentence are no titles.
      const bool is_titled =
          survey_.delimiter == ' '
              ? cells.size() == width && std::ranges::any_of(cells, is_name_title)
              : std::ranges::any_of(cells, is_known) && (cells.size() >= width || !trusts_titles_);
      if (is_titled || (header_.empty() && !is_remark && cells.size() == width)) {
        std::tie(header_, header_line_, trusts_titles_) = std::tie(cells, line, is_titled);
      }
      return true;
    });
  }

  std::string title_of(std::size_t column) const { return column < header_.size() ? header_[column] : ""; }
  bool is_index(std::size_t column) const {
    return column < header_.size() && is_index_title(header_[column]);
  }

  /// Whole file names count before those without extensions, with which row numbers and classes may coincide.
  void find_name_column() {
    constexpr std::size_t enough_images = 10'000;
    std::map<std::size_t, std::set<std::size_t>> found;
    std::set<std::size_t> with_extensions;
    std::size_t most = 0;
    for_each_row([&](const Cells& cells, std::size_t /*line*/) {
      for (std::size_t column = 0; column < cells.size(); ++column) {
        if (!names_image(cells[column])) continue;
        std::set<std::size_t>& images = found[column];
        const std::optional<std::size_t> image = image_in(cells[column]);
        if (!image) continue;
        images.insert(*image);
        most = std::max(most, images.size());
        if (has_image_extension(cells[column])) with_extensions.insert(column);
      }
      return most < enough_images;
    });
    const auto merit = [&](const auto& entry) {
      const auto& [column, images] = entry;
      const std::string title = title_of(column);
      return std::tuple(with_extensions.contains(column), !is_label_title(title), !is_index(column),
                        images.size(), is_name_title(title));
    };
    if (!found.empty()) name_column_ = std::ranges::max_element(found, {}, merit)->first;
    has_extensions_ = with_extensions.contains(name_column_);
  }

  /// Returns whether the row is about an image, which need not be one of ours.
  bool is_about_image(const Cells& cells) const {
    if (name_column_ >= cells.size()) return false;
    const std::string& name = cells[name_column_];
    return names_image(name) || (is_filled(name) && name != title_of(name_column_) && name != "Total" &&
                                 (!has_extensions_ || is_other_image(name)));
  }

  std::string describe_columns(const std::vector<std::size_t>& columns) const {
    Cells titles;
    for (const std::size_t column : columns)
      titles.push_back(is_filled(title_of(column)) ? title_of(column) : std::to_string(column + 1));
    return printable(join_distinct(titles, 10));
  }

  std::size_t chosen_column() const {
    std::vector<std::size_t> others, matches;
    for (std::size_t column = 0; column < std::max(header_.size(), survey_.first_row.size()); ++column) {
      if (column == name_column_) continue;
      others.push_back(column);
      if (title_of(column) == wanted_.name) matches.push_back(column);
    }
    if (matches.size() == 1) return matches[0];
    const std::size_t number = class_number(wanted_.name).value_or(0);
    if (matches.empty() && std::ranges::count(others, number - 1) > 0) return number - 1;
    throw FormatError(fmt::format("it has {} column {} beside the names; give --label-column one of {}",
                                  matches.empty() ? "no" : "more than one", wanted_.name,
                                  describe_columns(others)));
  }

  std::size_t find_label_column() const {
    struct Column {
      std::size_t filled = 0, numbers = 0, counting = 0, bits = 0;
      int last = -2;
    };
    std::vector<Column> columns;
    std::size_t rows = 0;
    for_each_row([&](const Cells& cells, std::size_t /*line*/) {
      if (!is_about_image(cells)) return true;
      ++rows;
      columns.resize(std::max(columns.size(), cells.size()));
      for (std::size_t at = 0; at < cells.size(); ++at) {
        Column& column = columns[at];
        const int number = class_number(cells[at]).value_or(-2);
        column.filled += is_filled(cells[at]) ? 1 : 0;
        column.numbers += is_digits(cells[at].substr(0, 1)) ? 1 : 0;
        column.bits += number == 0 || number == 1 ? 1 : 0;
        column.counting += number - 1 == column.last ? 1 : 0;
        column.last = number;
      }
      return true;
    });
    std::vector<std::size_t> titled, others;
    for (std::size_t at = 0; at < columns.size(); ++at) {
      if (at == name_column_) continue;
      if (trusts_titles_ && is_label_title(title_of(at))) titled.push_back(at);
      if (columns[at].filled > 0 && !(at < name_column_ && is_index(at))) others.push_back(at);
    }
    if (titled.size() == 1) return titled[0];
    if (others.size() > 1 && others[0] == 0 && rows > 2 && columns[0].counting + 1 == rows)
      others.erase(others.begin());
    if (others.size() == 1) return others[0];

    // Tiny ImageNet has a box after the class.
    const std::size_t next = name_column_ + 1;
    const bool has_box =
        header_.empty() && others.size() == 5 && others[0] == next && columns[others[4]].bits < rows &&
        columns[next].numbers == 0 &&
        std::all_of(
            &others[1], &others[1] + 4, [&](std::size_t at) { return 2 * columns[at].numbers > rows; });
    if (others.empty() || (titled.empty() && (wanted_.follows_name || has_box))) return next;
    const bool is_one_hot =
        std::ranges::all_of(others, [&](std::size_t at) { return columns[at].bits == rows; });
    throw FormatError(fmt::format(
        "the class could be in any of the columns {}; {}", describe_columns(titled.empty() ? others : titled),
        is_one_hot
            ? "put each image's class in one column, as pandas' idxmax does, or choose one with "
              "--label-column"
            : "choose one with --label-column, and put quotes around a class that holds the delimiter"));
  }

  /// Returns the split that a row's name or other cells speak of, if any.
  std::string split_of(const Cells& cells, std::size_t label_column) const {
    for (std::size_t column = 0; column < cells.size(); ++column) {
      const bool may_be_split =
          column == name_column_ || (column != label_column && words_of(cells[column]).size() == 1);
      if (std::string split = may_be_split ? split_in(cells[column]) : ""; !split.empty()) return split;
    }
    return "";
  }

  Annotations read_rows(std::size_t label_column) const {
    struct Row {
      std::string name;
      LabelValues::const_iterator label;
      std::size_t line = 0;
    };
    std::vector<Row> rows;
    LabelValues labels;
    std::multimap<std::string, std::pair<std::string, std::string>> absent;  // The key is their split.
    for_each_row([&](Cells& cells, std::size_t line) {
      cells.resize(std::max({cells.size(), label_column + 1, name_column_ + 1}));
      const bool is_other_header = trusts_titles_ && cells[name_column_] == title_of(name_column_) &&
                                   is_filled(cells[name_column_]) &&
                                   cells[label_column] != title_of(label_column);
      if (is_other_header)
        throw FormatError(
            fmt::format("line {} begins a table with other columns; give all rows the same", line));
      if (!is_about_image(cells)) return true;
      if (trusts_titles_ && std::any_of(cells.begin() + std::ssize(header_), cells.end(), is_filled)) {
        throw FormatError(fmt::format(
            "line {} has more cells than the header; put quotes around a cell that holds the delimiter",
            line));
      }
      const std::string label = without_boxes(cells[label_column]);
      if (const std::optional<std::size_t> image = image_in(cells[name_column_])) {
        rows.push_back({std::string(images_[*image]), labels.emplace(label, "").first, line});
      } else if (is_filled(label)) {
        absent.emplace(split_of(cells, label_column), std::pair(base_name(cells[name_column_]), label));
      }
      return true;
    });

    name_classes(labels);
    Annotations annotations;
    for (const auto& [name, label, line] : rows) {
      if (label->second.empty()) {
        throw FormatError(
            fmt::format("line {} gives {} no class{}; give it one, or remove the line and the image", line,
                        name, label->first.empty() ? "" : ", but " + label->first));
      }
      if (annotations.emplace(name, label->second).first->second != label->second)
        throw FormatError(fmt::format("line {} gives {} a second class; remove one", line, name));
    }
    if (absent.empty()) return annotations;

    std::set<std::string> own_splits{""};
    for_each_row([&](const Cells& cells, std::size_t /*line*/) {
      if (name_column_ < cells.size() && image_in(cells[name_column_]))
        own_splits.insert(split_of(cells, label_column));
      return true;
    });
    for (const auto& [split, row] : absent) {
      if (own_splits.contains(split)) annotations.insert(row);
    }
    return annotations;
  }

  std::string_view text_;
  const std::vector<std::string_view>& images_;
  const LabelColumn& wanted_;
  std::unordered_map<std::string_view, std::size_t>
      numbers_;  ///< It has each name with and without extension.
  Survey survey_;
  bool has_aligned_tabs_ = false;
  Cells header_;
  std::size_t header_line_ = 0;
  bool trusts_titles_ = false;
  std::size_t name_column_ = 0;
  bool has_extensions_ = false;
};

}  // namespace

Annotations parse_annotations(std::string_view text, const std::vector<std::string_view>& images,
                              const LabelColumn& column) {
  const std::string plain = plain_text(text, "the list of labels");
  if (plain.find('\0') != std::string::npos) throw FormatError("it is not text; save it as CSV in UTF-8");
  return LabelTable(plain, images, column).read();
}

}  // namespace trainer
