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

/// Matches text about images, such as x.jpg.json, and the marks that Windows puts on downloads.
bool is_note(std::string_view name) {
  return match_extension(name, {".txt", ".xml", ".json", ".jsonl", ".csv", ".tsv", ".yaml", ".log", ".md5",
                                ".sha256", ".xmp", ".cls", ".pp3", ".dop", "Zone.Identifier"}) > 0;
}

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

bool is_any_archive(std::string_view name) {
  name.remove_suffix(match_extension(
      name, {".part", ".partial", ".filepart", ".crdownload", ".download", ".incomplete", ".aria2", ".tmp"}));
  // `split` and 7-Zip number the pieces of one archive.
  const std::string_view whole = without_extension(name);
  const std::string_view piece = name.substr(whole.size());
  if (piece.starts_with(".00") || piece == ".aa" || piece == ".partaa") name = whole;
  const std::size_t compression = match_extension(name, {".gz", ".bz2", ".xz", ".zst"});
  return can_be_packed(name) || match_extension(name, {".7z", ".rar", ".z01", ".arrow", ".tfrecord"}) > 0 ||
         (compression > 0 && !is_note(name.substr(0, name.size() - compression)));
}

bool is_other_image(std::string_view name) {
  if (match_extension(name, {".jpe", ".jif", ".pjpeg", ".mpo", ".heic", ".heif", ".hif", ".avif", ".jxl",
                             ".jxr", ".jp2", ".j2k",   ".jpx", ".jpf",  ".apng", ".pbm", ".pnm",  ".pam",
                             ".pfm", ".tga", ".pcx",   ".dib", ".dds",  ".qoi",  ".ico", ".psd",  ".svg",
                             ".exr", ".dcm", ".dicom", ".nii", ".svs",  ".ndpi", ".czi", ".fits", ".npy",
                             ".raw", ".dng", ".cr2",   ".cr3", ".nef",  ".arw",  ".orf", ".raf",  ".rw2"}) >
      0)
    return true;
  if (name.find('.') == std::string_view::npos) {
    const bool is_text = name.starts_with("README") || name.starts_with("LICEN") || name.ends_with("SUMS");
    return !is_text && name.find_first_of("0123456789") != std::string_view::npos;
  }
  for (std::size_t end = 1; end + 1 < name.size(); ++end) {
    if (!is_letter(name[end]) && has_image_extension(name.substr(0, end))) return !is_note(name);
  }
  return false;
}

bool is_ignored(std::string_view name) {
  using namespace std::string_view_literals;
  constexpr std::array known{
      "__MACOSX"sv, "__pycache__"sv, "lost+found"sv, "$RECYCLE.BIN"sv, "System Volume Information"sv,
      "@eaDir"sv,   "#recycle"sv,    "#snapshot"sv,  "@Recycle"sv,     "@Recently-Snapshot"sv,
      "@__thumb"sv, "~snapshot"sv};
  return name.starts_with('.') || std::ranges::count(known, name) > 0;
}

std::vector<std::string> words_of(std::string_view name) {
  std::vector<std::string> words;
  for (auto begin = std::ranges::find_if(name, is_letter); begin != name.end();) {
    const auto end = std::find_if_not(begin, name.end(), is_letter);
    for (char& letter : words.emplace_back(begin, end)) letter = static_cast<char>(std::tolower(letter));
    begin = std::find_if(end, name.end(), is_letter);
  }
  return words;
}

bool names_a_share(std::string_view name) {
  constexpr std::array shares{"fold", "split", "subset", "shard", "part", "chunk", "batch"};
  const std::vector<std::string> words = words_of(name);
  const bool is_counted = name.find_first_of("0123456789") != std::string_view::npos ||
                          (words.size() > 1 && words.back().size() <= 2);
  return is_counted && std::ranges::find_first_of(words, shares) != words.end();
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
  for (const std::string& word : words_of(name)) {
    for (const auto& [spelling, split] : spellings) {
      if (word == spelling) return split;
    }
  }
  return "";
}

bool are_mostly_splits(const std::vector<std::string>& names) {
  const auto splits = std::ranges::count_if(names, [](const auto& name) { return !split_in(name).empty(); });
  return 2 * splits > std::ssize(names);
}

}  // namespace trainer
