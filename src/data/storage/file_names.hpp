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

/// Matches any archive or table of images, whether or not it can be read, and unfinished downloads of them.
bool is_any_archive(std::string_view name);
/// Matches images in formats that are not read, and the names that downloads leave, such as x.jpg.1 and
/// 0a1b2c.
bool is_other_image(std::string_view name);
/// Returns whether a file without an image extension may hold images all the same.
inline bool may_hold_images(std::string_view name) { return is_other_image(name) || is_any_archive(name); }
/// Matches the entries that editors, archivers, file systems and file servers leave behind.
bool is_ignored(std::string_view name);

/// Returns the runs of ASCII letters, in small letters.
std::vector<std::string> words_of(std::string_view name);
/// Returns whether the name is that of a share of a data set, such as fold1, part_a or shard-0007.
bool names_a_share(std::string_view name);
/// Returns "train", "val" or "test" if one of the name's words stands for that split, and else nothing.
std::string split_in(std::string_view name);
/// Returns whether more than half of the names have a split in them. A class may be called bullet_train.
bool are_mostly_splits(const std::vector<std::string>& names);

}  // namespace trainer
