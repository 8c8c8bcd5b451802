#include "data/archives/labelled_images.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <tuple>

#include "data/storage/class_names.hpp"
#include "data/storage/label_values.hpp"
#include "support/error.hpp"

namespace trainer {

LabelledImages::LabelledImages(const std::vector<std::string>& classes) {
  for (const std::string& name : classes) number_of(name);
  declared_ = numbers_.size();
}

void LabelledImages::add(std::string_view name, std::string_view label, std::size_t place) {
  unsorted_.add(name, number_of(label));
  places_.push_back(place);
}

int LabelledImages::number_of(std::string_view label) {
  if (const auto found = numbers_.find(label); found != numbers_.end()) return found->second;
  return numbers_.emplace(label, numbers_.size()).first->second;
}

Index LabelledImages::sorted(std::vector<std::size_t>& places, const std::string& source) const {
  std::vector<std::string> written(numbers_.size());
  for (const auto& [label, number] : numbers_) written[number] = label;
  LabelValues values;
  for (std::size_t number = declared_; number < written.size(); ++number) values[written[number]];
  try {
    name_classes(values);
  } catch (const FormatError& error) {
    throw InputError(fmt::format("{}: {}", source, error.what()));
  }

  std::vector<std::string> classes(written.begin(), written.begin() + declared_);
  std::vector<int> labels(written.size());
  std::iota(labels.begin(), labels.end(), 0);
  std::map<std::tuple<std::optional<int>, std::string>, std::vector<int>> numbers_by_class;
  for (const auto& [label, name] : values)
    numbers_by_class[{class_number(name), name}].push_back(numbers_.at(label));
  for (const auto& [key, numbers] : numbers_by_class) {
    for (const int number : numbers) labels[number] = static_cast<int>(classes.size());
    classes.push_back(std::get<std::string>(key));
  }
  for (std::size_t image = 0; image < size(); ++image) {
    if (!classes[labels[unsorted_.label(image)]].empty()) continue;
    throw InputError(
        fmt::format("{} in {} has no class, but {:?}; take a split that has labels, or correct it",
                    unsorted_.name(image), source, written[unsorted_.label(image)]));
  }

  std::vector<std::size_t> order(size());
  std::iota(order.begin(), order.end(), 0);
  const auto label_of = [&](std::size_t image) { return labels[unsorted_.label(image)]; };
  std::ranges::stable_sort(order, {}, label_of);
  Index index(std::move(classes));
  for (const std::size_t image : order) {
    index.add(unsorted_.name(image), label_of(image));
    places.push_back(places_[image]);
  }
  return index;
}

}  // namespace trainer
