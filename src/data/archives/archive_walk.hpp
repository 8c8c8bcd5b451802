// Goes through the entries of archives and of the archives within them, and refuses what a sound data set
// never has: paths that lead outside, deep nesting, and far more content than the file could hold.
#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "support/archive_reader.hpp"

namespace trainer {

struct NestedArchive {
  std::optional<std::size_t> parent;  ///< An archive on disk has none.
  std::string path;                   ///< It is within the parent, or else on disk.
};

class ArchiveWalk {
 public:
  /// The entry's path, and a link's target, are normalised and relative to its archive. An archive within
  /// another is entered, and not visited. Entries whose names is_ignored() matches are passed over.
  struct Visit {
    const ArchiveEntry& entry;
    std::size_t archive;  ///< This indexes archives().
    std::size_t number;   ///< It counts the visits, so it is the same in every walk of the same files.
  };
  /// It returns false to end the walk.
  using Visitor = std::function<bool(const Visit&)>;

  /// Throws InputError, which names the archive.
  void walk(const std::vector<std::filesystem::path>& files, const Visitor& visit);

  /// During a visit, returns the entry's content, or nothing if it is longer than `most`.
  std::optional<std::string> read(std::uint64_t most);
  /// During a visit, returns how much of the files has been consumed.
  std::uint64_t position() const { return finished_bytes_ + readers_.front()->position(); }

  const std::vector<NestedArchive>& archives() const { return archives_; }

 private:
  bool walk_entries(ArchiveReader& reader, NestedArchive archive, const Visitor& visit);
  bool visit_entry(ArchiveEntry entry, std::size_t archive, const Visitor& visit);
  void count_unpacked(std::uint64_t bytes);
  std::string describe(std::size_t archive) const;

  std::vector<NestedArchive> archives_;
  std::vector<ArchiveReader*> readers_;  ///< The innermost comes last.
  std::optional<std::uint64_t> claimed_size_;
  std::uint64_t unpacked_bytes_left_ = 0;
  std::uint64_t finished_bytes_ = 0;
  std::size_t visits_ = 0;
};

}  // namespace trainer
