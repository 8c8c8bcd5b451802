#include "data/storage/folders.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <system_error>

#include "data/storage/annotations.hpp"
#include "data/storage/file_names.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace trainer {
namespace {

[[noreturn]] void fail_to_read(const std::filesystem::path& path) {
  const std::string reason = std::generic_category().message(errno);
  throw InputError(
      fmt::format("cannot read {}: {}; check the path and its permissions", path.string(), reason));
}

}  // namespace

FolderListing FoldersOnDisk::list(const std::filesystem::path& folder) const {
  const auto close_folder = [](DIR* stream) { closedir(stream); };
  const std::unique_ptr<DIR, decltype(close_folder)> stream(opendir(folder.c_str()));
  struct stat status{};
  if (!stream || fstat(dirfd(stream.get()), &status) != 0) fail_to_read(folder);

  FolderListing listing{.identity = std::pair(status.st_dev, status.st_ino)};
  const auto is_folder = [&](const dirent& entry) {
    if (entry.d_type != DT_LNK && entry.d_type != DT_UNKNOWN) return entry.d_type == DT_DIR;
    // A broken link may have been a class, and without it every later class has another number.
    if (fstatat(dirfd(stream.get()), entry.d_name, &status, 0) != 0) fail_to_read(folder / entry.d_name);
    return S_ISDIR(status.st_mode);
  };
  while (true) {
    errno = 0;
    const dirent* entry = readdir(stream.get());
    if (entry == nullptr) break;
    const std::string_view name = entry->d_name;
    if (is_ignored(name)) continue;
    if (entry->d_type != DT_DIR && has_image_extension(name)) {
      listing.images.emplace_back(name);
    } else if (is_folder(*entry)) {
      listing.folders.emplace_back(name);
    } else if (may_hold_images(name)) {
      listing.left_out.emplace_back(name);
    }
  }
  if (errno != 0) fail_to_read(folder);
  for (auto* names : {&listing.images, &listing.folders, &listing.left_out}) std::ranges::sort(*names);
  return listing;
}

std::optional<std::string> FoldersOnDisk::read_text(const std::filesystem::path& file) const {
  if (std::error_code unreachable; !std::filesystem::exists(file, unreachable)) return std::nullopt;
  return read_file(file, longest_list_mebibytes);
}

}  // namespace trainer
