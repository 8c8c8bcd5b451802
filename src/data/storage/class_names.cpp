#include "data/storage/class_names.hpp"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <map>
#include <memory>
#include <set>

#include "support/error.hpp"
#include "support/progress.hpp"

namespace trainer {
namespace {

constexpr int unmatched = -1;

/// Returns each class's number, provided that those with images are different numbers below `outputs`.
std::optional<std::vector<int>> labels_by_number(const Index& index, std::size_t outputs) {
  const std::vector<std::size_t> counts = index.images_per_class();
  std::vector<int> labels(counts.size(), unmatched);
  std::set<int> seen;
  for (std::size_t own = 0; own < counts.size(); ++own) {
    if (counts[own] == 0) continue;
    const std::optional<int> number = class_number(index.classes()[own]);
    if (!number || *number >= static_cast<int>(outputs) || !seen.insert(*number).second) return std::nullopt;
    labels[own] = *number;
  }
  return labels;
}

std::vector<int> labels_by_name(const Index& index, const HeadClasses& head) {
  // An earlier key wins, so two of the head's classes that differ only in normal form stay apart.
  std::map<std::string, int> outputs;
  const auto add_keys = [&](const auto& key_of) {
    for (std::size_t i = 0; i < head.names.size(); ++i) outputs.emplace(key_of(head.names[i]), i);
  };
  add_keys(std::identity());
  add_keys(normalized_name);
  if (head.may_have_descriptions)
    add_keys(
        [](const std::string& line) { return normalized_name(line.substr(0, line.find_first_of(" \t,;"))); });

  std::vector<int> labels;
  for (const std::string& name : index.classes()) {
    const auto found = outputs.contains(name) ? outputs.find(name) : outputs.find(normalized_name(name));
    labels.push_back(found == outputs.end() ? unmatched : found->second);
  }
  return labels;
}

void relabel_by_number(Index& index, std::vector<std::string> names, const std::vector<int>& labels) {
  const int last = std::ranges::max(labels);
  while (std::ssize(names) <= last) names.push_back(std::to_string(names.size()));
  index.relabel(std::move(names), labels);
}

void match_unnamed_head(Index& index, const HeadClasses& head, const std::string& split) {
  const std::size_t found = index.classes().size();
  const std::string unnamed = fmt::format("{} does not name its {} classes", head.source, head.outputs);
  if (const std::optional<std::vector<int>> labels = labels_by_number(index, head.outputs)) {
    if (found != head.outputs || !std::ranges::is_sorted(*labels)) {
      print_warning(
          fmt::format("{}, so class N of {} counts as output N, as in ImageNetV2. If the weights learned "
                      "these very folders "
                      "in sorted order, where 10 comes before 2, list them in that order with --classes",
                      unnamed, split));
    }
    return relabel_by_number(index, {}, *labels);
  }
  if (found > head.outputs) {
    throw InputError(
        fmt::format("{} has {} classes, but the head of {} only {}; use the data set that it was trained for",
                    split, found, head.source, head.outputs));
  }
  if (found < head.outputs ||
      std::ranges::all_of(index.classes(), [](auto& name) { return class_number(name).has_value(); })) {
    print_warning(
        fmt::format("{}, so the {} of {} count as its first, in sorted order. Unless they are, only the "
                    "predictions mean anything; name the head's classes with --classes",
                    unnamed, found, split));
  }
}

}  // namespace

void match_classes(Index& index, const HeadClasses& head, const std::string& split) {
  if (head.names.empty()) return match_unnamed_head(index, head, split);

  const bool head_is_numbered =
      std::ranges::any_of(head.names, [](auto& name) { return class_number(name).has_value(); });
  const std::vector<int> labels = labels_by_name(index, head);
  const bool no_name_matches = std::ranges::count(labels, unmatched) == std::ssize(labels);
  if (const auto numbers = labels_by_number(index, head.outputs);
      numbers && no_name_matches && !head_is_numbered) {
    print_warning(fmt::format("the classes of {} are numbers, so they count as those of {} in order: 0 is {}",
                              split, head.source, head.names.front()));
    return relabel_by_number(index, head.names, *numbers);
  }
  for (std::size_t image = 0; image < index.size(); ++image) {
    if (labels[index.label(image)] != unmatched) continue;
    throw InputError(fmt::format("{}/{} is of class {}, which {} lacks; use splits of the same data set",
                                 split, index.name(image), index.classes()[index.label(image)], head.source));
  }
  index.relabel(head.names, labels);
}

std::optional<int> class_number(std::string_view name) {
  int number = 0;
  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), number);
  if (error != std::errc() || end != name.data() + name.size() || number < 0) return std::nullopt;
  return number;
}

std::string normalized_name(const std::string& name) {
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> composed(
      utf8proc_NFC(reinterpret_cast<const utf8proc_uint8_t*>(name.c_str())), std::free);
  return composed ? reinterpret_cast<const char*>(composed.get()) : name;
}

}  // namespace trainer
