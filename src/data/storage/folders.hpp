// A tree of folders, which may be on disk or within archives. The same rules then find the classes in both.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace trainer {

/// Each list is sorted, and lacks the names that is_ignored() matches.
struct FolderListing {
  std::vector<std::string> images;
  std::vector<std::string> folders;
  std::vector<std::string> left_out;  ///< The other files for which may_hold_images() is true.
  /// It is the same for all links to a folder, and empty where there are no such links.
  std::optional<std::pair<std::uint64_t, std::uint64_t>> identity;
};

/// All members throw InputError.
class Folders {
 public:
  virtual ~Folders() = default;

  virtual FolderListing list(const std::filesystem::path& folder) const = 0;
  /// Returns nothing if there is no such file.
  virtual std::optional<std::string> read_text(const std::filesystem::path& file) const = 0;
};

/// Reads each directory with no system call per image, and follows links.
class FoldersOnDisk final : public Folders {
 public:
  FolderListing list(const std::filesystem::path& folder) const override;
  std::optional<std::string> read_text(const std::filesystem::path& file) const override;
};

}  // namespace trainer
