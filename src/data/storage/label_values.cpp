#include "data/storage/label_values.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>

#include "data/storage/byte_stream.hpp"
#include "data/storage/class_names.hpp"
#include "support/text.hpp"
#include "support/text_file.hpp"

namespace trainer {
namespace {

/// These are what R, pandas, databases and spreadsheets write. "none" and "Na" are left to be classes.
bool marks_missing_value(std::string_view label) {
  constexpr std::array marks{"",      "NA",    "N/A",     "n/a",    "<NA>",    "NaN",   "nan",
                             "-nan",  "None",  "null",    "NULL",   "\\N",     "#N/A",  "#NA",
                             "#REF!", "#NUM!", "#VALUE!", "#NAME?", "#DIV/0!", "#NULL!"};
  return std::ranges::count(marks, label) > 0;
}

bool is_punctuation(const std::string& label) {
  return label.size() == 1 && std::ispunct(static_cast<unsigned char>(label[0])) != 0;
}

/// Returns "7" for 7.0, 7,0 and NumPy's 7.000e+00. Digits alone are kept, since 007 may name a folder.
std::optional<std::string> as_whole_number(std::string label) {
  const bool is_real = label.find_first_of(".,") != std::string::npos;
  // 1,000 and 1.000 may be a thousand.
  if (is_real && label.size() - label.find_first_of(".,") == 4) return std::nullopt;
  std::ranges::replace(label, ',', '.');
  double number = 0;
  const char* const end = label.data() + label.size();
  const std::from_chars_result parsed = std::from_chars(label.data(), end, number);
  if (parsed.ec != std::errc() || parsed.ptr != end || number != std::trunc(number)) return std::nullopt;
  return is_real ? fmt::format("{:.0f}", number) : label;
}

/// A class may be called "baseball bat" beside "baseball" and "bat", but not a quarter of all.
void require_single_classes(const LabelValues& labels) {
  std::size_t with_spaces = 0;
  for (const auto& [label, name] : labels) {
    const auto is_class = [&](const std::string& part) {
      return !part.empty() && labels.contains(trim(part));
    };
    const auto is_list = [&, &text = label](char separator) {
      const std::vector<std::string> parts = split(text, separator);
      return parts.size() > 1 && std::ranges::all_of(parts, is_class);
    };
    const bool is_python_list =
        label.starts_with('[') && label.ends_with(']') && label.find(',') != label.npos;
    const bool is_number = label.find_first_not_of("0123456789,") == label.npos && label.ends_with(",0");
    if (is_python_list || (!is_number && std::ranges::any_of(std::string_view(",;|\n"), is_list)) ||
        (is_list(' ') && 4 * ++with_spaces >= labels.size()))
      throw FormatError(fmt::format(
          "the label {:?} lists several classes; give each image one, or rename that class", label));
  }
}

}  // namespace

void name_classes(LabelValues& labels) {
  require_single_classes(labels);
  const bool are_characters =
      std::ranges::count_if(labels, is_punctuation, &LabelValues::value_type::first) > 1;
  for (auto& [label, name] : labels) {
    const bool is_missing = marks_missing_value(label) || (!are_characters && (label == "?" || label == "-"));
    const std::string composed = normalized_name(label);
    name = is_missing ? "" : labels.contains(composed) ? composed : label;
  }

  const bool are_numbers = std::ranges::all_of(
      labels, [](const auto& pair) { return pair.second.empty() || as_whole_number(pair.second); });
  for (auto& [label, name] : labels) {
    if (are_numbers) name = as_whole_number(name).value_or("");
  }
  // Test splits have -1 for no label. It is a class only beside 1 alone, or beside other negative numbers.
  const auto count = [&](auto matches) {
    return std::ranges::count_if(labels, matches, &LabelValues::value_type::second);
  };
  const auto minus_ones = count([](const std::string& name) { return name == "-1"; });
  const auto ones = count([](const std::string& name) { return name == "1" || name == "+1"; });
  if ((ones > 0 && ones + minus_ones == std::ssize(labels)) ||
      count([](const std::string& name) { return name.starts_with('-'); }) > minus_ones)
    return;
  for (auto& [label, name] : labels) {
    if (name == "-1") name.clear();
  }
}

}  // namespace trainer
