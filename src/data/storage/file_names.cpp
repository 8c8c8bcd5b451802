#include "data/storage/file_names.hpp"

#include <strings.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <initializer_list>

namespace trainer {
namespace {

/// Returns the length of the first extension that matches, or 0.
std::size_t match_extension(std::string_view name, std::initializer_list<std::string_view> extensions) {
  for (const std::string_view extension : extensions) {
    const std::size_t size = extension.size();
    if (name.size() > size && strncasecmp(&name[name.size() - size], &extension.front(), size) == 0)
      return size;
  }
  return 0;
}

bool is_letter(char c) { return std::isalpha(static_cast<unsigned char>(c)) != 0; }

}  // namespace

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }
std::string_view without_extension(std::string_view name) { return name.substr(0, name.rfind('.')); }

bool has_image_extension(std::string_view name) {
  return match_extension(name, {".jpeg", ".jpg", ".png", ".bmp", ".ppm", ".pgm", ".tif", ".tiff", ".webp",
                                ".jfif", ".gif"}) > 0;
}

std::size_t archive_extension_size(std::string_view name) {
  return match_extension(
      name, {".tar", ".zip", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz", ".tar.zst"});
}

bool has_parquet_extension(std::string_view name) { return match_extension(name, {".parquet"}) > 0; }

bool may_hold_images(std::string_view name) {
  const bool is_other_format =
      match_extension(name, {".jpe", ".jif",  ".pjpeg", ".mpo", ".heic", ".heif", ".avif", ".jxl", ".jp2",
                             ".j2k", ".apng", ".pbm",   ".pnm", ".pfm",  ".tga",  ".pcx",  ".dib", ".ico",
                             ".psd", ".svg",  ".exr",   ".dcm", ".nii",  ".fits", ".npy",  ".raw", ".dng",
                             ".cr2", ".cr3",  ".nef",   ".arw", ".orf",  ".raf",  ".rw2"}) > 0;
  const bool is_other_archive =
      match_extension(name, {".gz", ".bz2", ".xz", ".zst", ".7z", ".rar", ".arrow", ".tfrecord"}) > 0;
  if (is_other_format || is_other_archive || can_be_packed(name)) return true;
  // Downloads leave names such as x.jpg.1, x.jpg?w=200 and 0a1b2c, whereas x.jpg.json is a note on an image.
  if (name.find('.') == std::string_view::npos) return !std::ranges::all_of(name, is_letter);
  for (std::size_t end = 1; end + 1 < name.size(); ++end) {
    if (!is_letter(name[end]) && has_image_extension(name.substr(0, end)))
      return match_extension(name, {".txt", ".xml", ".json", ".csv", ".md5", ".xmp", ".cls"}) == 0;
  }
  return false;
}

bool is_ignored(std::string_view name) {
  return name.starts_with('.') || name == "__MACOSX" || name == "__pycache__" || name == "lost+found";
}

std::string split_in(std::string_view name) {
  using Spelling = std::pair<const char*, const char*>;
  constexpr std::array<Spelling, 7> spellings{{{"train", "train"},
                                               {"training", "train"},
                                               {"val", "val"},
                                               {"valid", "val"},
                                               {"validation", "val"},
                                               {"test", "test"},
                                               {"testing", "test"}}};
  for (auto begin = name.begin(); begin != name.end();) {
    const auto end = std::find_if_not(begin, name.end(), is_letter);
    const std::string word(begin, end);
    for (const auto& [spelling, split] : spellings) {
      if (strcasecmp(word.c_str(), spelling) == 0) return split;
    }
    begin = std::find_if(end, name.end(), is_letter);
  }
  return "";
}

bool are_mostly_splits(const std::vector<std::string>& names) {
  const auto splits = std::ranges::count_if(names, [](const auto& name) { return !split_in(name).empty(); });
  return 2 * splits > std::ssize(names);
}

}  // namespace trainer
