#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace trainer {

/// Expands --checkpoint-format, which is a path with {epoch} in it, or a padded form such as {epoch:03d}.
class CheckpointNames {
 public:
  /// Throws InputError.
  explicit CheckpointNames(const std::string& format);

  std::filesystem::path of_epoch(int epoch) const;
  /// Checkpoints from within an epoch take turns in slots 0 and 1, so that a whole one always remains.
  std::filesystem::path mid_epoch(int slot) const;
  /// Returns the file by which a live run claims these names.
  std::filesystem::path lock() const;

  /// Returns the epochs that have a file, last first. It lists one folder and opens nothing.
  std::vector<int> existing_epochs() const;
  /// Returns whether writing `path` would replace one of these checkpoints, now or later.
  bool includes(const std::filesystem::path& path) const;

 private:
  /// Returns the folder whose entries have the epoch in their names.
  std::filesystem::path folder() const;

  std::string before_, after_;
  int width_ = 0;
};

}  // namespace trainer
