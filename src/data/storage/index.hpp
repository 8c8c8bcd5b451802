#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "data/storage/byte_stream.hpp"

namespace trainer {

/// Holds the names and labels of a split's images. Each image costs 8 bytes plus the text of its name.
class Index {
 public:
  Index() = default;
  explicit Index(std::vector<std::string> classes) : classes_(std::move(classes)) {}

  /// Returns an index for images without labels, which all count as label 0 of a class without a name.
  static Index unlabelled() { return Index(std::vector<std::string>(1)); }
  bool has_labels() const { return classes_.size() != 1 || !classes_.front().empty(); }

  /// Throws FormatError unless every name and label is in range.
  static Index read(ByteReader& reader);
  void write(ByteWriter& writer) const;

  void add(std::string_view name, int label);
  /// Changes to another list of classes, in which old class c is number new_labels[c].
  void relabel(std::vector<std::string> classes, const std::vector<int>& new_labels);

  std::size_t size() const { return labels_.size(); }
  const std::vector<std::string>& classes() const { return classes_; }
  /// Returns the image's path within the split.
  std::string_view name(std::size_t image) const;
  int label(std::size_t image) const { return static_cast<int>(labels_[image]); }
  std::vector<std::size_t> images_per_class() const;
  /// Lists each class's images in their order.
  std::vector<std::vector<std::uint32_t>> images_by_class() const;
  std::uint64_t fingerprint() const;

 private:
  std::vector<std::string> classes_;
  std::string names_;
  std::vector<std::uint32_t> name_ends_;
  std::vector<std::uint32_t> labels_;
};

}  // namespace trainer
