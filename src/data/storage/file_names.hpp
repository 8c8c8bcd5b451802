// Tells from their names what the files and folders of a data set are. Letter case never matters.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace trainer {

/// Returns the last part of a path.
std::string_view file_name(std::string_view path);
/// Returns the name up to its last dot.
std::string_view without_extension(std::string_view name);

bool has_image_extension(std::string_view name);
/// Returns the length of an extension that `trainer pack` opens as a zip or a tar, or else 0.
std::size_t archive_extension_size(std::string_view name);
bool has_parquet_extension(std::string_view name);
inline bool can_be_packed(std::string_view name) {
  return archive_extension_size(name) > 0 || has_parquet_extension(name);
}

/// Returns whether a file without an image extension may hold images all the same.
bool may_hold_images(std::string_view name);
/// Matches the entries that editors, archivers and file systems leave behind.
bool is_ignored(std::string_view name);

/// Returns "train", "val" or "test" if one of the name's words stands for that split, and else nothing.
std::string split_in(std::string_view name);
/// Returns whether more than half of the names have a split in them. A class may be called bullet_train.
bool are_mostly_splits(const std::vector<std::string>& names);

}  // namespace trainer
