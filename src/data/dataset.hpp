#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/storage/class_names.hpp"
#include "data/storage/index.hpp"
#include "data/storage/read_ahead.hpp"
#include "data/storage/tree.hpp"

namespace trainer {

class PackFile;

/// Receives the number of finished images periodically, on the thread that started the task.
using ProgressCallback = std::function<void(std::size_t done)>;

/// For work on all files of a split.
struct PassOptions {
  ReadAhead::Options reads;
  /// It is also called, with 0, while nothing is being copied. It may throw to cancel the work.
  ProgressCallback on_progress = [](std::size_t /*done*/) {};
};

/// One split's images and labels, in a fixed order. One rank opens it; the others get it serialised.
class Dataset {
 public:
  /// Opens a tree of class folders, Tiny ImageNet's flat val/, or a pack. Class numbers follow `classes`
  /// if given (a validation split takes training's), else the sorted class names. Throws InputError.
  static Dataset open(const std::filesystem::path& path, const std::vector<std::string>& classes = {},
                      const ListingOptions& options = {});
  /// Opens a split with the classes found in it. Unlike open(), it accepts class folders without images.
  static Dataset open_with_own_classes(const std::filesystem::path& path, const ListingOptions& options = {});
  /// Opens all images of a folder or a pack, or one image, and takes no notice of any labels.
  static Dataset open_unlabelled(const std::filesystem::path& path, const ListingOptions& options = {});
  /// Makes each label the number of the head's output for its class. Throws InputError.
  void use_classes(const HeadClasses& head);

  std::string serialize() const;
  static Dataset deserialize(std::string_view bytes);

  /// Copies the images to node-local storage under `root`, unless a copy with the same `stamp` is there. It
  /// removes the user's copies that no job is using. One rank on each node calls it, and other jobs may do so
  /// concurrently.
  void stage(const std::filesystem::path& root, std::uint64_t stamp, const PassOptions& options);
  /// Redirects later reads to the copy, as stage() does for the rank that calls it.
  void use_staged(const std::filesystem::path& root, std::uint64_t stamp);

  /// Returns some of the images, read from where these are. It can be neither serialised nor staged.
  Dataset subset(const std::vector<std::uint32_t>& images) const;

  const std::filesystem::path& path() const { return path_; }
  const Index& index() const { return index_; }
  std::size_t size() const { return index_.size(); }
  const std::vector<std::string>& classes() const { return index_.classes(); }
  /// Returns a hash of the names and labels. It does not depend on the split's location or on packing.
  std::uint64_t fingerprint() const { return index_.fingerprint(); }
  /// Returns whether the split is a pack, which has the checksums of its images at hand.
  bool has_checksums() const { return pack_ != nullptr; }
  /// Returns the checksum of the image's bytes. A bad image counts as empty; the loader reports it.
  std::uint64_t image_checksum(std::size_t image) const;

  /// Returns the image's path within the split.
  std::string_view name(std::size_t image) const { return index_.name(image); }
  int label(std::size_t image) const { return index_.label(image); }
  /// Returns the image's location for use in messages.
  std::string describe(std::size_t image) const;

  /// Returns the bytes of the image's file, or throws BadImage. It is thread-safe.
  std::string read(std::size_t image) const;
  /// Returns whether reads come from a pack, which the page cache holds once for the whole node.
  bool is_packed() const { return pack_ || staged_; }

 private:
  std::filesystem::path staged_path(const std::filesystem::path& root) const;

  std::filesystem::path path_;
  Index index_;
  std::shared_ptr<const PackFile> pack_;
  std::shared_ptr<const PackFile> staged_;
  std::vector<std::uint32_t> places_;  ///< In a subset, this has each image's place in those packs.
};

}  // namespace trainer
