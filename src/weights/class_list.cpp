#include "weights/class_list.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <regex>

#include "data/storage/byte_stream.hpp"
#include "data/storage/csv_reader.hpp"
#include "support/error.hpp"
#include "support/text.hpp"
#include "support/text_file.hpp"
#include "weights/saved_settings.hpp"

namespace trainer {
namespace {

using Json = nlohmann::json;
using Cells = std::vector<std::string>;

/// Returns where each number points, if they are those from `first` on in any order, and else nothing.
std::vector<std::size_t> as_permutation(const Cells& numbers, int first) {
  std::vector<std::size_t> places;
  std::vector<bool> taken(numbers.size());
  for (const std::string& number : numbers) {
    const int place = class_number(number).value_or(-1) - first;
    if (place < 0 || place >= std::ssize(taken) || taken[place]) return {};
    taken[place] = true;
    places.push_back(place);
  }
  return places;
}

/// Keras pairs each of ImageNet's folders with a name.
std::string text_of_class(const Json& value) {
  if (value.is_array() && value.size() == 2 && value[0].is_string() && value[1].is_string())
    return value[0].get<std::string>() + ", " + value[1].get<std::string>();
  if (value.is_number_integer()) return value.dump();
  return value.is_string() ? value.get<std::string>() : "";
}

/// Returns the cells of one line of CSV, less the empty ones at its end.
Cells cells_of(std::string_view line, char delimiter) {
  Cells cells(1);
  // Where no other delimiter is on every line, most may still end in one.
  CsvReader(delimiter == '\t' ? trim(line, ",; ") : line, delimiter).next(cells);
  while (cells.size() > 1 && cells.back().empty()) cells.pop_back();
  return cells;
}

/// Matches a short title without regard to letter case.
bool title_matches(const std::string& title, const char* pattern) {
  return title.size() <= 60 && std::regex_match(title, std::regex(pattern, std::regex::icase));
}

bool is_title(const std::string& cell) {
  return title_matches(cell,
                       "((class(es)?|label|categor(y|ies)|name|folder|species|synset|wnid|index|idx|id|"
                       "output|target)s?[ _:-]*)+");
}

/// A list with a row for each class, which may have a row of titles and columns of numbers.
class ClassTable {
 public:
  ClassTable(const std::string& path, Cells lines, std::size_t count)
      : path_(path), lines_(std::move(lines)) {
    std::erase_if(lines_, [](const std::string& line) { return trim(line, ",;\t \"").empty(); });
    if (lines_.size() > count)
      std::erase_if(lines_, [](const std::string& line) { return line.starts_with("# ") || line == "#"; });
    if (lines_.empty()) refuse_count(count);
    for (const char delimiter : {',', ';', '\t'}) {
      const auto has_it = [&](const std::string& line) { return line.find(delimiter) != std::string::npos; };
      if (std::all_of(lines_.begin() + (lines_.size() > count && lines_.size() > 1 ? 1 : 0), lines_.end(),
                      has_it))
        delimiter_ = delimiter;
    }
    if (lines_.size() == 1 && count > 1) {
      lines_ = cells_of(lines_.front(), delimiter_);
      std::erase(lines_, "");
      delimiter_ = '\t';
    }
    if (lines_.size() == count + 1) take_titles();
    if (lines_.size() != count) refuse_count(count);
    for (const std::string& line : lines_) rows_.push_back(cells_of(line, delimiter_));
    // R leaves out the title of its index, and a tab at the start of a line is trimmed.
    if (titles_.size() + 1 == rows_.front().size() && !titles_.empty() && !places_in(0).empty())
      titles_.insert(titles_.begin(), untitled);
    if (titles_.empty() && std::ranges::all_of(rows_.front(), is_title))
      refuse("its first line looks like a title, and without it a name is missing");
    split_off_marks();
  }

  HeadClasses classes() const {
    std::vector<std::size_t> numbered, named;
    for (std::size_t column = 0; column < std::max(rows_.front().size(), titles_.size()); ++column)
      (places_in(column).empty() ? named : numbered).push_back(column);
    if (named.empty()) {
      // The names are numbers too. Only pandas' index, which has no title, can be told from them.
      if (numbered.size() > 1 && !(numbered.size() == 2 && !titles_.empty() && titles_.front().empty()))
        refuse("it has only numbers, and nothing says which of them are the names");
      named.push_back(numbered.back());
      numbered.pop_back();
    }
    const std::size_t ordering = ordering_column(numbered);
    const std::vector<std::size_t> places =
        ordering == no_column ? std::vector<std::size_t>() : places_in(ordering);
    const std::size_t name_column = choose_name_column(named);

    HeadClasses head{Cells(rows_.size()), rows_.size(), path_, std::vector<Cells>(rows_.size())};
    for (std::size_t row = 0; row < rows_.size(); ++row) {
      const std::size_t output = places.empty() ? row : places[row];
      Cells words;
      for (std::size_t column = 0; column < rows_[row].size(); ++column) {
        if (std::ranges::count(numbered, column) == 0) words.push_back(rows_[row][column]);
      }
      const std::string spaced{delimiter_, ' '};
      const std::string separator = spaced.substr(0, lines_[row].find(spaced) == std::string::npos ? 1 : 2);
      head.names[output] = titles_.empty() ? join(words, separator) : cell(row, name_column);
      if (head.names[output].empty())
        refuse(fmt::format("its line '{}' has no name", printable(lines_[row], 100)));
      Cells& aliases = head.aliases[output] = {lines_[row]};
      if (ordering != no_column && title(ordering) != untitled) aliases.push_back(cell(row, ordering));
      for (const std::string& word : words) {
        if (!titles_.empty() && !class_number(word)) aliases.push_back(word);
      }
    }
    return head;
  }

 private:
  static constexpr std::size_t no_column = SIZE_MAX;
  static constexpr const char* untitled = "";

  std::string cell(std::size_t row, std::size_t column) const {
    return column < rows_[row].size() ? rows_[row][column] : "";
  }
  std::string title(std::size_t column) const { return column < titles_.size() ? titles_[column] : "number"; }

  Cells cells_in(std::size_t column) const {
    Cells cells;
    for (std::size_t row = 0; row < rows_.size(); ++row) cells.push_back(cell(row, column));
    return cells;
  }

  /// People number lines from 0 or from 1.
  std::vector<std::size_t> places_in(std::size_t column) const {
    constexpr std::size_t most_columns = 32;
    if (column >= most_columns) return {};
    const Cells cells = cells_in(column);
    return as_permutation(cells, std::ranges::count(cells, 0, class_number) > 0 ? 0 : 1);
  }

  /// pandas calls a column without a name 0, and gives its index no title.
  void take_titles() {
    const Cells first = cells_of(lines_.front(), delimiter_);
    const bool is_pandas = first.front().empty() || (first == Cells{"0"} && !class_number(lines_[1]));
    const Cells second = cells_of(lines_[1], delimiter_);
    const auto has_number = [](const Cells& cells) {
      return std::ranges::any_of(cells,
                                 [](const std::string& cell) { return class_number(cell).has_value(); });
    };
    const bool heads_numbers = second.size() > 1 && has_number(second) && !has_number(first);
    if (!is_pandas && !heads_numbers && std::ranges::none_of(first, is_title)) return;
    titles_ = first;
    lines_.erase(lines_.begin());
  }

  /// Makes a column of the numbers in "1. cat", "0: cat" or "cat 0", and drops the dashes of "- cat".
  void split_off_marks() {
    std::vector<Cells> leading, trailing;
    bool are_bullets = true;
    for (const Cells& row : rows_) {
      const std::string& first = row.front();
      const std::size_t front = std::min(first.find_first_of(" \t:"), first.size()),
                        back = first.find_last_of(" \t") + 1;
      are_bullets = are_bullets && (first.starts_with("- ") || first.starts_with("* "));
      const auto with = [&](std::string_view number, std::string_view name) {
        Cells cells{std::string(trim(number, ".)")), std::string(trim(name, " \t:=-'\""))};
        cells.insert(cells.end(), row.begin() + 1, row.end());
        return cells;
      };
      leading.push_back(with(first.substr(0, front), first.substr(front)));
      trailing.push_back(with(first.substr(back), first.substr(0, back)));
    }
    if (are_bullets) {
      for (Cells& row : rows_) row.front().erase(0, 2);
      return;
    }
    if (!places_in(0).empty() || titles_.size() > 1) return;
    for (std::vector<Cells>* rows : {&leading, &trailing}) {
      rows_.swap(*rows);
      const std::vector<std::size_t> places = places_in(0);
      // "Stage 1" to "Stage 4" are names.
      if (!places.empty() &&
          (rows == &leading || (rows_[0].size() == 2 && cell(0, 1) != cell(rows_.size() - 1, 1))))
        return titles_.clear();
      rows_.swap(*rows);
    }
  }

  /// Returns the column that numbers the outputs. One whose numbers are out of order must clearly be that.
  std::size_t ordering_column(const std::vector<std::size_t>& numbered) const {
    std::vector<std::size_t> shuffled;
    std::ranges::copy_if(numbered, std::back_inserter(shuffled),
                         [&](std::size_t column) { return !std::ranges::is_sorted(places_in(column)); });
    if (shuffled.empty()) return numbered.empty() ? no_column : numbered.back();
    const std::size_t column = shuffled.front();
    const auto has_rival = [&](std::size_t other) { return other != column && title(other) != untitled; };
    // Folders that are numbers sort as text, in which 10 comes before 2.
    const bool may_be_folders = column == 0 && std::ranges::is_sorted(cells_in(column));
    if (may_be_folders || std::ranges::any_of(numbered, has_rival) ||
        (!titles_.empty() && !is_title(title(column))))
      refuse("its numbers are not in the order of its lines, and either could be that of the outputs");
    return column;
  }

  std::size_t choose_name_column(const std::vector<std::size_t>& named) const {
    for (const char* pattern : {".*name.*", ".*(class|label|category|species)(es|s)?"}) {
      for (const std::size_t column : named) {
        if (column < titles_.size() && title_matches(titles_[column], pattern)) return column;
      }
    }
    return named.front();
  }

  [[noreturn]] void refuse(const std::string& problem) const {
    throw InputError(fmt::format(
        "cannot use {}: {}; give --classes a line for each output of the head, in order, with only its name",
        path_, problem));
  }

  [[noreturn]] void refuse_count(std::size_t count) const {
    refuse(fmt::format("it has {} names, but the weights have {} classes", lines_.size(), count));
  }

  const std::string& path_;
  Cells lines_;
  char delimiter_ = '\t';
  Cells titles_;
  std::vector<Cells> rows_;
};

/// The list may be within an object, such as a config.json or one column of pandas.
Cells names_in_json(const Json& json) {
  const Json settings = settings_in(json);
  for (const char* key : class_keys) {
    if (settings.contains(key) && settings[key].is_structured()) return class_names_in(settings[key]);
  }
  return class_names_in(json.is_object() && json.size() == 1 && json.front().is_structured() ? json.front()
                                                                                             : json);
}

}  // namespace

std::vector<std::string> class_names_in(const Json& list, bool keys_are_outputs) {
  if (!list.is_structured()) return {};
  Cells keys, values;
  for (const auto& [key, value] : list.items()) {
    keys.push_back(key);
    values.push_back(text_of_class(value));
  }
  if (std::ranges::count(values, "") > 0) return {};
  if (list.is_array()) return values;
  const bool keys_are_numbers =
      std::ranges::all_of(keys, [](const std::string& key) { return class_number(key).has_value(); });
  if (!keys_are_outputs && (!keys_are_numbers || list.front().is_number())) keys.swap(values);
  const std::vector<std::size_t> places = as_permutation(keys, 0);
  Cells names(places.size());
  for (std::size_t i = 0; i < places.size(); ++i) names[places[i]] = values[i];
  return names;
}

HeadClasses read_class_list(const std::string& path, std::size_t count) {
  Cells lines = read_lines(path);
  std::erase_if(lines, [](const std::string& line) { return line.starts_with("```"); });
  const std::string text = join(lines, "\n");
  if (!text.starts_with('{') &&
      !(text.starts_with('[') && (text.ends_with(']') || text.find(']') == std::string::npos))) {
    try {
      return ClassTable(path, std::move(lines), count).classes();
    } catch (const FormatError&) {
      throw InputError(fmt::format(
          "cannot use {}: a line has a quote out of place; give --classes a line for each name", path));
    }
  }
  Cells names = names_in_json(parse_setting(text));
  if (names.size() == count) return {std::move(names), count, path, std::vector<Cells>(count)};
  throw InputError(
      fmt::format("cannot use {}: it is not JSON with a name for each of the outputs 0 to {}; give --classes "
                  "a list of them, or a line for each",
                  path, count - 1));
}

HeadClasses renamed(const HeadClasses& own, const HeadClasses& listed) {
  HeadClasses head{listed.names, own.outputs, listed.source, listed.aliases, own.is_of_weights};
  const std::vector<int> places = find_outputs(own.names, listed);
  const bool has_all = std::ranges::count(places, no_output) == 0;
  for (int output = 0; output < std::ssize(places); ++output) {
    const int place = places[output];
    if (place == no_output || own.names[place] == own.names[output]) continue;
    // Words without numbers could be in the order of the numbers, or in that of the outputs.
    const std::optional<int> number = class_number(own.names[output]);
    if (!has_all || (number && std::ranges::count(listed.aliases[place], number, class_number) == 0)) {
      throw InputError(
          fmt::format("{} would make class {} output {}, but in {} it is output {}; begin each line with the "
                      "weights' name for its class, or leave out --classes",
                      listed.source, own.names[output], place, own.source, output));
    }
    head.names[output] = listed.names[place];
    head.aliases[output] = listed.aliases[place];
  }
  return head;
}

}  // namespace trainer
