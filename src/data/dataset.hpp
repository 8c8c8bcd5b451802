#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "data/index.hpp"
#include "data/read_ahead.hpp"

namespace trainer {

class Pack;

/// Told now and then how many images are done, on the thread that started the task.
using ProgressCallback = std::function<void(std::size_t done)>;

struct StagingOptions {
  ReadAhead::Options reads;
  /// Also called, with 0, while nothing is being copied. It may throw to give up.
  ProgressCallback on_progress = [](std::size_t /*done*/) {};
};

/// One split's images and labels, in a fixed order. One rank opens it; the others get it serialised.
class Dataset {
 public:
  /// Opens a tree of class folders, Tiny ImageNet's flat val/, or a pack. Class numbers follow `classes`
  /// if given (a validation split takes training's), else the sorted class names. Throws InputError.
  static Dataset open(const std::filesystem::path& path, const std::vector<std::string>& classes = {});
  /// With its own classes, which may have no images, as in a validation split.
  static Dataset open_as_it_is(const std::filesystem::path& path);

  std::string serialize() const;
  static Dataset deserialize(std::string_view bytes);

  /// Changes when any image's file does. It asks the file system about every one, so one rank of a job calls
  /// it and tells the others.
  std::uint64_t stamp(const StagingOptions& options) const;
  /// Copies the images under `root`, on this node's own disk, unless an earlier job has done so at the same
  /// stamp(). One rank a node calls it; other jobs may do so at the same time.
  void stage(const std::filesystem::path& root, std::uint64_t stamp, const StagingOptions& options) const;
  /// Reads from now on from the copy that stage() made.
  void use_staged(const std::filesystem::path& root);

  std::size_t size() const { return index_.size(); }
  const std::vector<std::string>& classes() const { return index_.classes(); }
  /// Of the names and labels: the same wherever the split lies, and for its pack.
  std::uint64_t fingerprint() const { return index_.fingerprint(); }

  /// The image's path within the split.
  std::string_view name(std::size_t image) const { return index_.name(image); }
  int label(std::size_t image) const { return index_.label(image); }
  /// Says in a message where the user finds the image.
  std::string describe(std::size_t image) const;

  /// The bytes of the image's file. Thread-safe. Throws BadImage.
  std::string read(std::size_t image) const;
  /// True when reads come from a pack, which the kernel keeps in memory once for the whole node.
  bool is_packed() const { return pack_ || staged_; }

 private:
  void adopt_classes(const std::vector<std::string>& classes);
  std::filesystem::path staged_path(const std::filesystem::path& root) const;

  std::filesystem::path path_;
  Index index_;
  std::shared_ptr<const Pack> pack_;
  std::shared_ptr<const Pack> staged_;
};

}  // namespace trainer
