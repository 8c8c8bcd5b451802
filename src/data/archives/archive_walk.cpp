#include "data/archives/archive_walk.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "data/archives/pack_source.hpp"
#include "data/images/image_header.hpp"
#include "data/storage/file_names.hpp"

namespace trainer {
namespace {

/// A zip may hold ImageNet's tar of class tars.
constexpr std::size_t deepest_nesting = 3;
constexpr std::size_t longest_path = 1024, most_path_parts = 32;
/// Even an empty entry takes time, and memory for its name.
constexpr std::uint64_t bytes_per_entry = 512;

/// Returns the path without "." and "..", or nothing if one of its parts is ignored.
std::optional<std::string> normalize_path(std::string path) {
  if (path.size() > longest_path) throw BadArchive(fmt::format("has a path of {} characters", path.size()));
  std::ranges::replace(path, '\\', '/');  // Some Windows programs write zips so.
  const std::filesystem::path normal = std::filesystem::path(path).lexically_normal();
  if (normal.is_absolute() || (!normal.empty() && *normal.begin() == ".."))
    throw BadArchive(fmt::format("names a path outside itself, {:?}", path));
  std::string joined;
  std::size_t parts = 0;
  for (const std::filesystem::path& part : normal) {
    if (part.empty() || part == ".") continue;
    if (is_ignored(part.native())) return std::nullopt;
    if (++parts > most_path_parts) throw BadArchive("nests its folders too deeply");
    joined += (joined.empty() ? "" : "/") + part.native();
  }
  return joined;
}

InputError refuse_archive(const std::string& name, const BadArchive& problem) {
  return InputError(fmt::format("{} {}; fetch or make it again", name, problem.what()));
}

}  // namespace

void ArchiveWalk::walk(const std::vector<std::filesystem::path>& files, const Visitor& visit) {
  for (const std::filesystem::path& file : files) {
    try {
      ArchiveReader reader = ArchiveReader::of_file(file);
      const std::uint64_t size = std::filesystem::file_size(file);
      unpacked_bytes_left_ = most_unpacked_bytes(size);
      if (!walk_entries(reader, {.path = file}, visit)) return;
      finished_bytes_ += size;
    } catch (const BadArchive& problem) {
      throw refuse_archive(file, problem);
    }
  }
}

bool ArchiveWalk::walk_entries(ArchiveReader& reader, NestedArchive archive, const Visitor& visit) {
  const std::size_t number = archives_.size();
  archives_.push_back(std::move(archive));
  readers_.push_back(&reader);
  try {
    while (std::optional<ArchiveEntry> entry = reader.next()) {
      if (!visit_entry(std::move(*entry), number, visit)) return false;
    }
  } catch (const BadArchive& problem) {
    throw refuse_archive(describe(number), problem);
  }
  readers_.pop_back();
  return true;
}

bool ArchiveWalk::visit_entry(ArchiveEntry entry, std::size_t archive, const Visitor& visit) {
  count_unpacked(bytes_per_entry);
  count_unpacked(entry.size.value_or(0));
  claimed_size_ = entry.size;
  const std::optional<std::string> path = normalize_path(entry.path);
  entry.path = path.value_or("");

  if (entry.kind == ArchiveEntry::Kind::file && archive_extension_size(entry.path) > 0) {
    if (readers_.size() == deepest_nesting) throw BadArchive("nests archives too deeply");
    try {
      ArchiveReader inner = ArchiveReader::of_entry(*readers_.back());
      if (!walk_entries(inner, {archive, entry.path}, visit)) return false;
    } catch (const BadArchive& problem) {
      throw refuse_archive(fmt::format("{} in {}", entry.path, describe(archive)), problem);
    }
    claimed_size_ = entry.size;
  } else if (!entry.path.empty()) {
    if (entry.kind == ArchiveEntry::Kind::symbolic_link)
      entry.target = std::filesystem::path(entry.path).parent_path() / entry.target;
    entry.target = normalize_path(entry.target).value_or("");
    if (!visit({entry, archive, visits_++})) return false;
  }
  // Skipping an entry of unknown size would unpack it unseen.
  if (!claimed_size_ && !read(max_image_bytes))
    throw BadArchive("has a vast entry that does not give its size");
  return true;
}

std::optional<std::string> ArchiveWalk::read(std::uint64_t most) {
  if (claimed_size_ > most) return std::nullopt;
  std::optional<std::string> bytes =
      readers_.back()->read(claimed_size_.value_or(std::min(most, unpacked_bytes_left_)));
  if (claimed_size_ && (!bytes || bytes->size() != *claimed_size_))
    throw BadArchive("has an entry of another size than it claims");
  if (!claimed_size_ && bytes) count_unpacked(bytes->size());
  return bytes;
}

void ArchiveWalk::count_unpacked(std::uint64_t bytes) {
  if (bytes > unpacked_bytes_left_)
    throw BadArchive("claims to unpack to far more than images of its size could");
  unpacked_bytes_left_ -= bytes;
}

std::string ArchiveWalk::describe(std::size_t archive) const {
  const auto& [parent, path] = archives_[archive];
  return parent ? fmt::format("{} in {}", path, describe(*parent)) : path;
}

}  // namespace trainer
