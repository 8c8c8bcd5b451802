// The tree of folders that unpacking a source's archives would leave. An archive unpacks beside itself, with
// two exceptions. Its loose files go into a folder of its name, which makes a class of each of ImageNet's
// inner tars. And archives that are named after splits go into a folder for each split, so that they never
// mix.
#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "data/archives/archive_walk.hpp"
#include "data/archives/pack_source.hpp"
#include "data/storage/folders.hpp"

namespace trainer {

class ArchiveTree final : public Folders {
 public:
  struct Member {
    enum class Kind : std::uint8_t { image, folder, text, left_out };

    std::string path;        ///< It is relative to the root. A folder's ends in a slash.
    std::size_t number = 0;  ///< This is its visit in an ArchiveWalk, or for a text its place in texts_.
    std::uint32_t archive = 0;
    Kind kind = Kind::image;
  };

  /// Reads the names in `files`, which are the request's path or lie below it, and the labels among them.
  /// The root of the tree has the request's path. Throws InputError.
  ArchiveTree(const std::vector<std::filesystem::path>& files, const SourceRequest& request);

  FolderListing list(const std::filesystem::path& folder) const override;
  std::optional<std::string> read_text(const std::filesystem::path& file) const override;

  /// Returns what the paths of the members within `folder` start with.
  std::string prefix_of(const std::filesystem::path& folder) const;
  /// Returns the members whose paths start with `prefix`, sorted by path.
  std::span<const Member> members_under(std::string_view prefix) const;
  /// Returns the members with this path. Several archives may each have one.
  std::span<const Member> members_at(std::string_view path) const;
  const std::string& text_of(const Member& member) const { return texts_[member.number]; }
  /// Returns whether this prefix is that of a folder which holds a shard's loose images, and so is no class.
  bool is_shard(const std::string& prefix) const { return shards_.contains(prefix); }

 private:
  struct Link {
    Member member;
    std::string target;
  };

  void add(const ArchiveWalk::Visit& visit, ArchiveWalk& walk, std::vector<Link>& links);
  void resolve(std::vector<Link> links);

  std::filesystem::path root_;
  std::vector<Member> members_;
  std::vector<std::string> texts_;
  std::set<std::string> shards_;
};

}  // namespace trainer
