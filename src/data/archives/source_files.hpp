// Finds the archives, parquet files or folder that hold the split to be packed.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "data/archives/pack_source.hpp"
#include "data/storage/folders.hpp"

namespace trainer {

/// Tells from a file's first bytes whether it is a zip, a tar, compressed or parquet.
bool is_archive_or_parquet(const std::filesystem::path& file);
bool is_parquet(const std::filesystem::path& file);

struct SourceFiles {
  /// These are sorted. There are none if the source is a pack, or a folder with more images than archives.
  std::vector<std::filesystem::path> paths;
  /// Their names have shown that they are of the split that was asked for.
  bool match_split = false;
};

/// Notes which versions of some files are there, for a reader that goes through them twice.
class FileVersions {
 public:
  explicit FileVersions(std::vector<std::filesystem::path> files);
  /// Throws InputError if one has been replaced or written since.
  void require_unchanged() const;

 private:
  std::vector<std::filesystem::path> files_;
  std::vector<std::string> versions_;
};

/// Returns the source itself if it is an archive or parquet, or else those within it, without the files that
/// are named after other splits. Throws InputError if there are several splits and the request names none,
/// or if shards are missing or would be left out.
SourceFiles find_source_files(const SourceRequest& request);

/// Returns the folder at or below `root` that holds the split. It passes through the folders that only wrap
/// another, as an archive's top one does. With `is_optional`, a split that has no folder is taken to be all
/// there is. Throws InputError.
std::filesystem::path find_split_folder(const Folders& folders, std::filesystem::path root,
                                        const SourceRequest& request, bool is_optional = false);

/// Lists the split in zips and tars, which hold folders of images or WebDataset's samples. Reading its files
/// is a second pass over them. Throws InputError.
std::unique_ptr<PackSource> open_archives(const SourceFiles& files, const SourceRequest& request);

/// Reads the labels of parquet files. Their classes keep the names and the order that the files give them.
/// Throws InputError, also in a build without Arrow.
std::unique_ptr<PackSource> open_parquet(const SourceFiles& files, const SourceRequest& request);

}  // namespace trainer
