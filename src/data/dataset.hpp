#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace trainer {

/// One split's images and labels, in a fixed order. One rank opens it; the others get it serialised.
class Dataset {
 public:
  /// Opens a tree of class folders, Tiny ImageNet's flat val/, or a pack. Class numbers follow `classes`
  /// if given (a validation split takes training's), else the sorted class names. Throws InputError.
  static Dataset open(const std::filesystem::path& path, const std::vector<std::string>& classes = {});

  std::string serialize() const;
  static Dataset deserialize(std::string_view bytes);

  /// Copies the images under `root`, on this node's own disk, unless an earlier job has. One rank a node
  /// calls it; other jobs may do so at the same time.
  void stage(const std::filesystem::path& root) const;
  /// Reads from now on from the copy that stage() made.
  void use_staged(const std::filesystem::path& root);

  std::size_t size() const;
  const std::vector<std::string>& classes() const;
  /// Of the names and labels: the same wherever the split lies, and for its pack.
  std::uint64_t fingerprint() const;
};

}  // namespace trainer
