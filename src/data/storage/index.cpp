#include "data/storage/index.hpp"

#include <algorithm>
#include <limits>
#include <span>

#include "support/checksum.hpp"
#include "support/error.hpp"

namespace trainer {
namespace {

constexpr std::uint64_t max_classes = 1 << 24;

}  // namespace

Index Index::read(ByteReader& reader) {
  Index index;
  const std::uint64_t classes = reader.number();
  if (classes > max_classes) throw FormatError("it claims too many classes");
  for (std::uint64_t i = 0; i < classes; ++i) index.classes_.emplace_back(reader.text());
  index.names_ = reader.text();
  index.name_ends_ = reader.numbers();
  index.labels_ = reader.numbers();

  const std::vector<std::uint32_t>& ends = index.name_ends_;
  if (ends.size() != index.size() || !std::is_sorted(ends.begin(), ends.end()) ||
      (ends.empty() ? 0 : ends.back()) != index.names_.size()) {
    throw FormatError("its names do not match its images");
  }
  for (const std::uint32_t label : index.labels_) {
    if (label >= classes) throw FormatError("a label has no class");
  }
  return index;
}

void Index::write(ByteWriter& writer) const {
  writer.number(classes_.size());
  for (const std::string& name : classes_) writer.text(name);
  writer.text(names_);
  writer.numbers(name_ends_);
  writer.numbers(labels_);
}

void Index::add(std::string_view name, int label) {
  if (names_.size() + name.size() > std::numeric_limits<std::uint32_t>::max()) {
    throw InputError("the names of the images come to more than 4 GiB; use a smaller split");
  }
  names_ += name;
  name_ends_.push_back(names_.size());
  labels_.push_back(label);
}

void Index::relabel(std::vector<std::string> classes, const std::vector<int>& new_labels) {
  classes_ = std::move(classes);
  for (std::uint32_t& label : labels_) label = new_labels[label];
}

std::string_view Index::name(std::size_t image) const {
  const std::size_t begin = image == 0 ? 0 : name_ends_[image - 1];
  return std::string_view(names_).substr(begin, name_ends_[image] - begin);
}

std::vector<std::size_t> Index::images_per_class() const {
  std::vector<std::size_t> counts(classes_.size());
  for (const std::uint32_t label : labels_) ++counts[label];
  return counts;
}

std::vector<std::vector<std::uint32_t>> Index::images_by_class() const {
  std::vector<std::vector<std::uint32_t>> images(classes_.size());
  for (std::size_t image = 0; image < size(); ++image) images[labels_[image]].push_back(image);
  return images;
}

std::uint64_t Index::fingerprint() const {
  std::uint64_t sum = checksum(names_, checksum(std::as_bytes(std::span(labels_))));
  for (const std::string& name : classes_) sum = checksum(name, sum);
  return sum;
}

}  // namespace trainer
