#include "data/storage/class_names.hpp"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <unordered_map>

#include "support/error.hpp"
#include "support/text_file.hpp"

namespace trainer {
namespace {

using ClassList = std::vector<std::string>;

constexpr std::size_t imagenet_classes = 1000;
constexpr const char* decimal_digits = "0123456789";

bool is_number(const std::string& name) { return class_number(name).has_value(); }
bool has_digit(const std::string& name) { return name.find_first_of(decimal_digits) != std::string::npos; }
bool is_complete(const std::vector<int>& outputs) { return std::ranges::count(outputs, no_output) == 0; }

/// Returns what two spellings of a name have in common.
std::string canonical_name(const std::string& name) {
  return is_number(name) ? std::to_string(class_number(name).value()) : normalized_name(name);
}

std::string text_before(const std::string& name, const char* separators) {
  return std::string(trim(name.substr(0, name.find_first_of(separators))));
}

/// Finds outputs by what they are called. An earlier kind of name wins, and one that several outputs share
/// stands for none.
class OutputsByName {
 public:
  explicit OutputsByName(const HeadClasses& head) : head_(head) {
    add([&](std::size_t output) { return ClassList{head.names[output]}; }, exact_);
    add([&](std::size_t output) { return ClassList{canonical_name(head.names[output])}; }, loose_);
    if (head.aliases.empty()) return;
    add(
        [&](std::size_t output) {
          ClassList keys = head.aliases[output];
          keys.push_back(text_before(head.names[output], ",;\t"));
          // A word such as n01440764 is a whole name, but the tiger of "tiger shark" is not.
          if (has_digit(first_word(output))) keys.push_back(first_word(output));
          std::ranges::transform(keys, keys.begin(), canonical_name);
          return keys;
        },
        loose_);
    add([&](std::size_t output) { return ClassList{canonical_name(first_word(output))}; }, first_words_);
  }

  std::vector<int> find(const ClassList& classes) const {
    std::vector<int> outputs, by_first_word;
    for (const std::string& name : classes) {
      const std::string key = canonical_name(name);
      outputs.push_back(exact_.contains(name)  ? exact_.at(name)
                        : loose_.contains(key) ? loose_.at(key)
                                               : no_output);
      by_first_word.push_back(first_words_.contains(key) ? first_words_.at(key) : no_output);
    }
    // If every line begins with another of the classes, the rest of each is a description.
    return classes.size() == head_.names.size() && is_complete(by_first_word) ? by_first_word : outputs;
  }

 private:
  using Outputs = std::unordered_map<std::string, int>;

  std::string first_word(std::size_t output) const { return text_before(head_.names[output], " ,;:\t"); }

  void add(const auto& keys_of, Outputs& known) {
    Outputs added;
    for (int output = 0; output < std::ssize(head_.names); ++output) {
      for (const std::string& key : keys_of(output)) {
        if (int& found = added.emplace(key, output).first->second; found != output) found = no_output;
      }
    }
    known.merge(added);
  }

  const HeadClasses& head_;
  Outputs exact_, loose_, first_words_;
};

/// Numbers are outputs only if they reach from the first to the last. Others may count from 1, or number a
/// subset anew.
std::optional<std::vector<int>> outputs_by_number(const ClassList& classes, std::size_t outputs) {
  std::vector<int> numbers;
  for (const std::string& name : classes) numbers.push_back(class_number(name).value_or(no_output));
  const auto [least, most] = std::ranges::minmax(numbers);
  if (least != 0 || most + 1L != static_cast<long>(outputs)) return std::nullopt;
  return numbers;
}

/// Returns a key that sorts as timm does, without regard to letter case and with 2 before 10.
std::string natural_key(std::string_view name) {
  constexpr std::size_t width = 20;
  std::string key;
  while (!name.empty()) {
    const std::size_t length = std::min(name.find_first_not_of(decimal_digits), name.size());
    if (length == 0) {
      key += static_cast<char>(std::tolower(static_cast<unsigned char>(name.front())));
    } else {
      key.append(1, '\1').append(width - std::min(length, width), '0').append(name.substr(0, length));
    }
    name.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return key;
}

/// Returns whether any program would have numbered the classes in this order. One that is not sorted is the
/// data set's own. ImageNet's is that of its folders' numbers, and not of their names in words.
bool has_one_order(const ClassList& classes) {
  if (!std::ranges::is_sorted(classes)) return true;
  if (classes.size() == imagenet_classes && !std::ranges::all_of(classes, has_digit)) return false;
  return std::ranges::is_sorted(classes, {}, natural_key);
}

std::vector<int> outputs_of_unnamed(const ClassList& classes, std::size_t outputs, bool are_folders) {
  std::vector<int> places(classes.size(), no_output);
  if (const std::optional<std::vector<int>> numbers = outputs_by_number(classes, outputs)) {
    // ImageNetV2's folders are the numbers of ImageNet's outputs.
    const bool is_certain = !are_folders || outputs == imagenet_classes || std::ranges::is_sorted(*numbers);
    return is_certain ? *numbers : places;
  }
  if (classes.size() == outputs && has_one_order(classes)) std::iota(places.begin(), places.end(), 0);
  return places;
}

std::string describe_missing_output(const Index& index, std::size_t image, const HeadClasses& head,
                                    const std::string& split) {
  const std::size_t found = index.classes().size();
  if (head.names.empty() && found > head.outputs) {
    return fmt::format(
        "{} has {} classes, but the head of {} only {}; use the data set that it was trained for", split,
        found, head.source, head.outputs);
  }
  if (head.names.empty()) {
    return fmt::format(
        "{} does not name its {} classes, and nothing shows which of them the {} of {} are; list them all in "
        "the head's order with --classes, or use trainer predict",
        head.source, head.outputs, found, split);
  }
  const char* const or_list =
      head.is_of_weights ? ", or give --classes a line for each output with the split's name for it" : "";
  if (std::ranges::all_of(index.classes(), is_number) && std::ranges::none_of(head.names, is_number)) {
    return fmt::format(
        "the classes of {} are numbers that do not reach from 0 to {}, so nothing shows which classes of {} "
        "they are; label the images with names{}",
        split, head.names.size() - 1, head.source, or_list);
  }
  return fmt::format("{}/{} is of class {}, which {} lacks or has twice; use splits of the same data set{}",
                     split, index.name(image), index.classes()[index.label(image)], head.source, or_list);
}

}  // namespace

std::vector<int> find_outputs(const ClassList& classes, const HeadClasses& head, bool are_folders) {
  if (classes.empty()) return {};
  if (head.names.empty()) return outputs_of_unnamed(classes, head.outputs, are_folders);
  std::vector<int> outputs = OutputsByName(head).find(classes);
  if (is_complete(outputs)) return outputs;
  // ImageNet's classes have many lists of names, which all share one order.
  if (head.names.size() == imagenet_classes && head.names.front().starts_with("tench")) {
    if (std::vector<int> places = outputs_of_unnamed(classes, imagenet_classes, are_folders);
        is_complete(places))
      return places;
  }
  if (std::ranges::max(outputs) != no_output || std::ranges::any_of(head.names, is_number)) return outputs;
  return outputs_by_number(classes, head.names.size()).value_or(outputs);
}

void match_classes(Index& index, const HeadClasses& head, const std::string& split) {
  const bool are_folders =
      index.size() > 0 && index.name(0).starts_with(index.classes()[index.label(0)] + '/');
  const std::vector<int> outputs = find_outputs(index.classes(), head, are_folders);
  for (std::size_t image = 0; image < index.size(); ++image) {
    if (outputs[index.label(image)] == no_output)
      throw InputError(describe_missing_output(index, image, head, split));
  }
  ClassList names = head.names;
  if (names.empty()) {
    for (std::size_t output = 0; output < head.outputs; ++output) names.push_back(std::to_string(output));
    for (std::size_t own = 0; own < outputs.size(); ++own) {
      if (outputs[own] != no_output) names[outputs[own]] = index.classes()[own];
    }
  }
  index.relabel(std::move(names), outputs);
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
