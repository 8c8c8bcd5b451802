#include "data/archives/archive_tree.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "data/archives/shard_names.hpp"
#include "data/storage/annotations.hpp"
#include "data/storage/file_names.hpp"
#include "data/storage/tree.hpp"
#include "support/progress.hpp"

namespace trainer {
namespace {

namespace fs = std::filesystem;
using Member = ArchiveTree::Member;

std::string_view folder_prefix(std::string_view path) { return path.substr(0, path.rfind('/') + 1); }

/// Says where the entries of one archive go in the tree.
struct Destination {
  static bool is_loose(std::string_view path) {
    const std::string_view top = path.substr(0, path.find('/'));
    return top == path || top == flat_folder;
  }

  std::string place(const std::string& path) const {
    if (is_loose(path)) return of_loose_files + path;
    return (path.starts_with(stem + "/") ? beside : of_folders) + path;
  }

  std::string stem;  ///< A folder of the archive's own name needs no other around it.
  // These are prefixes.
  std::string beside, of_folders, of_loose_files;
  bool is_shard = false;
};

std::vector<Destination> plan_destinations(const std::vector<NestedArchive>& archives, const fs::path& root) {
  using Folder = std::pair<std::optional<std::size_t>, std::string_view>;
  std::map<Folder, std::vector<std::string>> names;
  for (const auto& [parent, path] : archives)
    names[{parent, folder_prefix(path)}].emplace_back(file_name(path));
  std::map<Folder, bool> holds_splits, holds_shards;
  for (const auto& [folder, siblings] : names) {
    holds_splits[folder] = are_mostly_splits(siblings);
    holds_shards[folder] = are_shard_names(siblings);
  }

  std::vector<Destination> destinations;
  for (const auto& [parent, path] : archives) {
    if (!parent && path == root) {
      destinations.emplace_back();
      continue;
    }
    const std::string placed =
        parent ? destinations[*parent].place(path) : fs::path(path).lexically_relative(root).string();
    const std::string beside(folder_prefix(placed)), name(file_name(path)), split = split_in(name);
    const std::string stem = name.substr(0, name.size() - archive_extension_size(name));
    const std::string of_split = split.empty() ? beside : beside + split + "/";
    if (holds_splits.at({parent, folder_prefix(path)}) && !split.empty()) {
      destinations.push_back({stem, of_split, of_split, of_split});
    } else {
      // This may be a class such as bullet_train.
      destinations.push_back(
          {stem, beside, of_split, beside + stem + "/", holds_shards.at({parent, folder_prefix(path)})});
    }
  }
  return destinations;
}

void sort_members(std::vector<Member>& members) {
  std::ranges::sort(
      members, {}, [](const Member& member) { return std::tie(member.path, member.archive, member.number); });
}

}  // namespace

ArchiveTree::ArchiveTree(const std::vector<fs::path>& files, const SourceRequest& request)
    : root_(request.path) {
  constexpr std::uint64_t megabyte = 1'000'000;
  std::uint64_t total = 0;
  for (const fs::path& file : files) total += fs::file_size(file);
  Progress progress("Listing", total / megabyte);
  ArchiveWalk walk;
  std::vector<Link> links;
  std::set<std::size_t> with_samples;
  std::string last;
  walk.walk(files, [&](const ArchiveWalk::Visit& visit) {
    request.check_for_stop();
    progress.show(std::min(walk.position(), total) / megabyte, "MB");
    // WebDataset keeps KEY.json next to KEY.jpg.
    const std::string& path = visit.entry.path;
    if (path.ends_with(".json") || has_image_extension(path)) {
      const bool is_note = path.ends_with(".json");
      if (without_extension(path) == without_extension(last) && is_note != last.ends_with(".json"))
        with_samples.insert(visit.archive);
      last = path;
    }
    add(visit, walk, links);
    return true;
  });

  const std::vector<Destination> destinations = plan_destinations(walk.archives(), root_);
  std::map<std::size_t, std::vector<std::string>> nested;
  for (const auto& [parent, path] : walk.archives()) {
    if (parent) nested[*parent].push_back(root_ / destinations[*parent].place(path));
  }
  for (const auto& [parent, paths] : nested) require_all_shards(paths, request.listing);
  for (Member& member : members_) {
    const Destination& destination = destinations[member.archive];
    const bool is_loose_image = member.kind == Member::Kind::image && Destination::is_loose(member.path);
    if (is_loose_image && (destination.is_shard || with_samples.contains(member.archive)))
      shards_.insert(destination.of_loose_files);
    member.path = destination.place(member.path);
  }
  for (auto& [member, target] : links) {
    member.path = destinations[member.archive].place(member.path);
    target = destinations[member.archive].place(target);
  }
  sort_members(members_);
  resolve(std::move(links));
}

void ArchiveTree::add(const ArchiveWalk::Visit& visit, ArchiveWalk& walk, std::vector<Link>& links) {
  using enum ArchiveEntry::Kind;
  constexpr std::uint64_t longest_list = longest_list_mebibytes << 20, longest_label = 1024;
  const ArchiveEntry& entry = visit.entry;
  const std::string_view name = file_name(entry.path);
  Member member{entry.path, visit.number, static_cast<std::uint32_t>(visit.archive)};
  const bool is_label = name.ends_with(".cls");
  const bool is_text = is_label || is_label_file_name(name);
  if (entry.kind == folder) {
    member.path += '/';
    member.kind = Member::Kind::folder;
  } else if (entry.kind == hard_link || entry.kind == symbolic_link) {
    // A symbolic link without an extension may be a class's folder, which must not go missing in silence.
    const bool may_be_folder = entry.kind == symbolic_link && name.find('.') == std::string_view::npos;
    if (has_image_extension(name) || is_text || may_be_folder)
      links.push_back({std::move(member), entry.target});
    return;
  } else if (is_text) {
    std::optional<std::string> text = walk.read(is_label ? longest_label : longest_list);
    if (!text && is_label) return;  // LaTeX has files with this extension too.
    if (!text) throw BadArchive(fmt::format("has a {} that is too long to hold labels", entry.path));
    member.kind = Member::Kind::text;
    member.number = texts_.size();
    texts_.push_back(std::move(*text));
  } else if (!has_image_extension(name)) {
    if (!may_hold_images(name)) return;
    member.kind = Member::Kind::left_out;
  }
  members_.push_back(std::move(member));
}

void ArchiveTree::resolve(std::vector<Link> links) {
  std::vector<Member> resolved;
  for (auto& [member, target] : links) {
    const std::span<const Member> found = members_at(target);
    const auto file = std::ranges::find(found, member.archive, &Member::archive);
    if (file == found.end() || (file->kind == Member::Kind::image) != has_image_extension(member.path)) {
      throw InputError(
          fmt::format("{} is a link, but not to an image in its archive; make the archive with tar -h",
                      (root_ / member.path).string()));
    }
    resolved.push_back({std::move(member.path), file->number, member.archive, file->kind});
  }
  if (resolved.empty()) return;
  std::ranges::move(resolved, std::back_inserter(members_));
  sort_members(members_);
}

FolderListing ArchiveTree::list(const fs::path& folder) const {
  const std::string prefix = prefix_of(folder);
  FolderListing listing;
  for (std::span<const Member> rest = members_under(prefix); !rest.empty();) {
    const std::string name = rest.front().path.substr(prefix.size());
    if (const std::size_t slash = name.find('/'); slash != std::string::npos) {
      listing.folders.push_back(name.substr(0, slash));
      rest = rest.subspan(members_under(prefix + name.substr(0, slash + 1)).size());
      continue;
    }
    if (rest.front().kind == Member::Kind::image) listing.images.push_back(name);
    if (rest.front().kind == Member::Kind::left_out) listing.left_out.push_back(name);
    rest = rest.subspan(1);
  }
  std::ranges::sort(listing.folders);  // The slash that followed each name changed their order.
  return listing;
}

std::optional<std::string> ArchiveTree::read_text(const fs::path& file) const {
  const std::span<const Member> found =
      members_at(file.lexically_relative(root_).lexically_normal().native());
  if (found.empty() || found.back().kind != Member::Kind::text) return std::nullopt;
  return text_of(found.back());
}

std::string ArchiveTree::prefix_of(const fs::path& folder) const {
  return folder == root_ ? "" : folder.lexically_relative(root_).string() + "/";
}

std::span<const Member> ArchiveTree::members_under(std::string_view prefix) const {
  return std::ranges::equal_range(members_, prefix, {}, [&](const Member& member) {
    return std::string_view(member.path).substr(0, prefix.size());
  });
}

std::span<const Member> ArchiveTree::members_at(std::string_view path) const {
  return std::ranges::equal_range(members_, path, {},
                                  [](const Member& member) { return std::string_view(member.path); });
}

}  // namespace trainer
