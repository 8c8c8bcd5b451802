#include "data/archives/labelled_images.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "data/storage/class_names.hpp"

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

Index LabelledImages::sorted(std::vector<std::size_t>& places) const {
  std::vector<std::string> classes(numbers_.size());
  for (const auto& [name, number] : numbers_) classes[number] = name;
  std::ranges::sort(classes.begin() + declared_, classes.end(), {}, [](const std::string& name) {
    return std::tuple(class_number(name), std::string_view(name));
  });
  std::vector<int> labels(classes.size());
  for (std::size_t label = 0; label < classes.size(); ++label) labels[numbers_.at(classes[label])] = label;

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
