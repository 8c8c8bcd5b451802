#include "data/archives/source_files.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>

#include <algorithm>
#include <deque>
#include <set>

#include "data/archives/shard_names.hpp"
#include "data/storage/file_names.hpp"
#include "data/storage/pack_format.hpp"
#include "data/storage/tree.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace trainer {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

/// Kaggle's ImageNet has its splits four folders down, and may be unpacked into one more.
constexpr int deepest_split = 5;

/// The time of the last change to the inode also shows a write after which the old time was put back.
std::string version_of(const fs::path& file) {
  struct stat status{};
  if (stat(file.c_str(), &status) != 0) return "";
  return fmt::format("{} {} {}.{}", status.st_ino, status.st_size, status.st_ctim.tv_sec,
                     status.st_ctim.tv_nsec);
}

/// Returns "val" for "validation" and so on, and any other name as it is.
std::string standard_split_name(const std::string& name) {
  const std::string split = split_in(name);
  return split.empty() ? name : split;
}

InputError needs_split(const fs::path& source, const std::vector<std::string>& splits) {
  return InputError(fmt::format("{} holds several splits ({}); choose one with --split", source.string(),
                                fmt::join(splits, ", ")));
}

InputError lacks_split(const SourceRequest& request, const std::string& instead) {
  return InputError(
      fmt::format("{} has no split called {}; {}", request.path.string(), request.split, instead));
}

/// The paths are relative to the folder that was listed.
struct PackableFiles {
  std::vector<std::string> taken;
  std::vector<std::string> left_out;  ///< These may hold images too.
};

/// Finds the archives or the parquet files, unless images outnumber them.
PackableFiles list_packable_files(const fs::path& root) {
  constexpr std::size_t enough_images = 10'000;
  std::vector<std::string> archives, tables, images, others;
  for (std::deque<fs::path> queue{""}; !queue.empty() && images.size() < enough_images; queue.pop_front()) {
    const fs::path& folder = queue.front();
    const FolderListing listing = FoldersOnDisk().list(folder.empty() ? root : root / folder);
    for (const std::string& name : listing.images) images.push_back(folder / name);
    for (const std::string& name : listing.left_out) {
      // img2dataset puts a table of notes beside each shard.
      if (has_parquet_extension(name) &&
          std::ranges::binary_search(listing.left_out, fmt::format("{}.tar", without_extension(name))))
        continue;
      if (is_any_archive(name))
        (has_parquet_extension(name) ? tables
         : can_be_packed(name)       ? archives
                                     : others)
            .push_back(folder / name);
    }
    if (std::distance(folder.begin(), folder.end()) == deepest_split) continue;
    for (const std::string& name : listing.folders) queue.push_back(folder / name);
  }
  const bool are_tables = tables.size() >= archives.size();
  PackableFiles files{are_tables ? tables : archives, are_tables ? archives : tables};
  if (files.taken.size() <= images.size()) return {};
  // Pictures for a README may lie anywhere beside tables. Beside archives, they may be a class that was
  // unpacked.
  const bool has_preview = images.size() == 1 && file_name(images[0]) == images[0];
  if (!are_tables && !has_preview) others.insert(others.end(), images.begin(), images.end());
  files.left_out.insert(files.left_out.end(), others.begin(), others.end());
  std::ranges::sort(files.taken);
  return files;
}

/// Hugging Face starts each file's name with its split's, which may be any word.
std::string split_of_table(const std::string& path) {
  const std::string split = split_in(path);
  return split.empty() ? std::string(file_name(path).substr(0, file_name(path).find_first_of("-."))) : split;
}

bool holds_images(const Folders& folders, const fs::path& folder, int depth = 0) {
  const FolderListing listing = folders.list(folder);
  return !listing.images.empty() ||
         (depth < 2 * deepest_split &&
          std::ranges::any_of(
              listing.folders,
              [&](const auto& name) { return holds_images(folders, folder / name, depth + 1); }));
}

std::vector<std::string> folders_with_images(const Folders& folders, const fs::path& parent) {
  std::vector<std::string> names = folders.list(parent).folders;
  std::erase_if(names, [&](const std::string& name) { return !holds_images(folders, parent / name); });
  return names;
}

std::optional<fs::path> search_for_split(const Folders& folders, const fs::path& root,
                                         const std::string& split) {
  std::vector<fs::path> level{root};
  for (int depth = 0; depth < deepest_split; ++depth) {
    std::vector<fs::path> below, found;
    for (const fs::path& parent : level) {
      const std::vector<std::string> names = folders_with_images(folders, parent);
      if (std::ranges::count(names, split) > 0) {
        found.push_back(parent / split);
        continue;
      }
      const bool are_splits = are_mostly_splits(names);
      for (const std::string& name : names)
        (are_splits && split_in(name) == standard_split_name(split) ? found : below).push_back(parent / name);
    }
    if (found.size() > 1) {
      throw InputError(
          fmt::format("both {} and {} could be --split {}; unpack the one that you mean, or name it",
                      found[0].string(), found[1].string(), split));
    }
    if (!found.empty()) return found[0];
    level = std::move(below);
  }
  return std::nullopt;
}

/// A lone folder of images is a class, unless it is a split by its name or by having labels.
bool is_wrapper(const Folders& folders, const fs::path& folder, const SourceRequest& request) {
  if (folder.filename() == flat_folder) return false;
  const auto exists = [&](const fs::path& file) { return folders.read_text(file).has_value(); };
  return !folders_with_images(folders, folder).empty() || !split_in(folder.filename().string()).empty() ||
         !request.listing.labels.empty() || std::ranges::any_of(label_files(folder), exists);
}

}  // namespace

FileVersions::FileVersions(std::vector<fs::path> files) : files_(std::move(files)) {
  for (const fs::path& file : files_) versions_.push_back(version_of(file));
}

void FileVersions::require_unchanged() const {
  for (std::size_t file = 0; file < files_.size(); ++file) {
    if (version_of(files_[file]) == versions_[file]) continue;
    throw InputError(fmt::format("{} changed while it was being packed; run this again once it is whole",
                                 files_[file].string()));
  }
}

bool is_parquet(const fs::path& file) { return read_file_start(file, 4) == "PAR1"; }

bool is_archive_or_parquet(const fs::path& file) {
  std::string bytes = read_file_start(file, 512);
  bytes.resize(512);
  if (bytes.starts_with(pack_magic)) return false;
  for (const std::string_view magic :
       {"PAR1"sv, "PK"sv, "\x1f\x8b"sv, "BZh"sv, "\xfd\x37zXZ"sv, "\x28\xb5\x2f\xfd"sv}) {
    if (bytes.starts_with(magic)) return true;
  }
  return bytes.substr(257).starts_with("ustar") || can_be_packed(file.filename().string());
}

SourceFiles find_source_files(const SourceRequest& request) {
  const std::string wanted = standard_split_name(request.split);
  if (std::error_code missing; fs::is_regular_file(request.path, missing)) {
    if (!is_archive_or_parquet(request.path)) return {};
    const std::string name = request.path.filename();
    return {{request.path},
            !wanted.empty() && (is_parquet(request.path) ? split_of_table(name) : split_in(name)) == wanted};
  }

  PackableFiles packable = list_packable_files(request.path);
  std::vector<std::string>& files = packable.taken;
  const bool are_tables = !files.empty() && has_parquet_extension(files.front());
  const auto split_of = [&](const std::string& file) {
    return are_tables ? split_of_table(file) : split_in(file);
  };
  const auto has_split = [](const std::string& file) { return !split_in(file).empty(); };
  const bool are_splits = are_tables ? std::ranges::any_of(files, has_split) : are_mostly_splits(files);
  if (are_splits) {
    std::set<std::string> splits;
    for (const std::string& file : files) splits.insert(split_of(file));
    splits.erase("");
    if (wanted.empty() && splits.size() > 1) throw needs_split(request.path, {splits.begin(), splits.end()});
    if (!wanted.empty() && !splits.contains(wanted))
      throw lacks_split(request, fmt::format("choose one of {}", fmt::join(splits, ", ")));
    if (!wanted.empty()) {
      std::erase_if(files, [&](const std::string& file) { return split_of(file) != wanted; });
      std::erase_if(packable.left_out, [&](const std::string& file) { return split_of(file) != wanted; });
    }
  }
  if (!packable.left_out.empty()) {
    leave_out(request.listing,
              fmt::format("{} file(s) such as {} are unfinished, or of another kind than {}",
                          packable.left_out.size(), (request.path / packable.left_out[0]).string(), files[0]),
              "fetch, convert or remove them");
  }
  for (std::string& file : files) file = request.path / file;
  require_all_shards(files, request.listing);
  SourceFiles found{{files.begin(), files.end()}, are_splits && !wanted.empty()};
  return found;
}

fs::path find_split_folder(const Folders& folders, fs::path root, const SourceRequest& request,
                           bool is_optional) {
  if (!request.split.empty()) {
    const std::optional<fs::path> found = search_for_split(folders, root, request.split);
    if (!found && !is_optional)
      throw lacks_split(request, "check its folders, or leave out --split if it is all one");
    root = found.value_or(root);
  }
  while (true) {
    const std::vector<std::string> names = folders_with_images(folders, root);
    if (!training_split_among(names).empty()) throw needs_split(root, names);
    // A picture for the README may lie beside the folder, but a flat split's images are many.
    if (names.size() != 1 || folders.list(root).images.size() > 1 ||
        !is_wrapper(folders, root / names[0], request))
      return root;
    root /= names[0];
  }
}

}  // namespace trainer
