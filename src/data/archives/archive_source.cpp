#include "data/archives/source_files.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "data/archives/archive_tree.hpp"
#include "data/archives/labelled_images.hpp"
#include "data/images/image_header.hpp"
#include "data/storage/file_names.hpp"
#include "data/storage/tree.hpp"
#include "support/text_file.hpp"

namespace trainer {
namespace {

class ArchiveSource final : public PackSource {
 public:
  ArchiveSource(const SourceFiles& files, const SourceRequest& request)
      : files_(files.paths), versions_(files_) {
    const ArchiveTree tree(files_, request);
    folder_ = find_split_folder(tree, request.path, request, files.match_split);
    const std::string prefix = tree.prefix_of(folder_);
    const auto is_label = [](const ArchiveTree::Member& member) { return member.path.ends_with(".cls"); };
    if (request.listing.labels.empty() && std::ranges::any_of(tree.members_under(prefix), is_label)) {
      index_samples(tree, prefix, request.listing);
    } else {
      index_folders(tree, prefix, request.listing);
    }
  }

  const Index& index() const override { return index_; }
  std::filesystem::path location() const override { return folder_; }
  std::string describe(std::size_t image) const override { return folder_ / index_.name(image); }

  void read_files(const std::function<void(StoredFile)>& take) const override {
    versions_.require_unchanged();
    std::vector<std::size_t> images(index_.size());
    std::iota(images.begin(), images.end(), 0);
    std::ranges::stable_sort(images, {}, [&](std::size_t image) { return visits_[image]; });
    auto next = images.begin();
    ArchiveWalk walk;
    walk.walk(files_, [&](const ArchiveWalk::Visit& visit) {
      StoredFile file;
      while (next != images.end() && visits_[*next] == visit.number) file.images.push_back(*next++);
      if (file.images.empty()) return true;
      if (std::optional<std::string> bytes = walk.read(max_image_bytes)) {
        file.bytes = std::move(*bytes);
      } else {
        file.problem = fmt::format("is past the limit of {} MiB a file", max_image_bytes >> 20);
      }
      take(std::move(file));
      return next != images.end();
    });
    versions_.require_unchanged();
  }

 private:
  void index_folders(const ArchiveTree& tree, const std::string& prefix, const ListingOptions& options) {
    index_ = index_tree(tree, folder_, options);
    for (const std::string& name : index_.classes()) {
      if (!options.labels.empty() || !tree.is_shard(prefix + name + "/")) continue;
      throw InputError(
          fmt::format("the archive {} in {} looks like a shard and not a class, and has no KEY.cls; list the "
                      "labels with --labels, "
                      "or put each archive in a folder that is named after its class",
                      name, folder_.string()));
    }
    for (std::size_t image = 0; image < index_.size(); ++image) {
      const auto members = tree.members_at(prefix + std::string(index_.name(image)));
      if (members.size() > 1) {
        throw InputError(fmt::format(
            "{} is there twice, so one would be lost; pack archives whose names differ", describe(image)));
      }
      visits_.push_back(members.front().number);
    }
  }

  /// In WebDataset's shards, KEY.cls holds the label of the image KEY.jpg.
  void index_samples(const ArchiveTree& tree, const std::string& prefix, const ListingOptions& options) {
    std::vector<const ArchiveTree::Member*> stored;
    std::set<const ArchiveTree::Member*> unused_labels;
    for (const ArchiveTree::Member& member : tree.members_under(prefix)) {
      if (member.kind == ArchiveTree::Member::Kind::image) stored.push_back(&member);
      if (member.path.ends_with(".cls")) unused_labels.insert(&member);
    }
    if (stored.empty())
      throw InputError(fmt::format("{} has labels but no images; check the shards", folder_.string()));
    std::ranges::sort(stored, {}, &ArchiveTree::Member::number);

    LabelledImages images;
    for (const ArchiveTree::Member* image : stored) {
      const std::string label_path = fmt::format("{}.cls", without_extension(image->path));
      const auto found = std::ranges::equal_range(tree.members_at(label_path), image->archive, {},
                                                  &ArchiveTree::Member::archive);
      const bool has_label = found.size() == 1 && found.front().kind == ArchiveTree::Member::Kind::text;
      const std::string_view name = std::string_view(image->path).substr(prefix.size());
      if (!has_label) {
        throw InputError(
            fmt::format("{} needs one label in a {} of the same shard; correct the shard, or give --labels",
                        (folder_ / name).string(), file_name(label_path)));
      }
      if (unused_labels.erase(&found.front()) == 0) {
        throw InputError(
            fmt::format("{} is there twice, or beside another image with its key; correct the shard",
                        (folder_ / name).string()));
      }
      images.add(name, trim(tree.text_of(found.front()), " \t\r\n"), image->number);
    }
    if (!unused_labels.empty()) {
      leave_out(
          options,
          fmt::format("{} label(s) have no image of a format that is read, such as {}", unused_labels.size(),
                      (folder_ / (*unused_labels.begin())->path.substr(prefix.size())).string()),
          "add or convert their images");
    }
    index_ = images.sorted(visits_, folder_);
  }

  std::vector<std::filesystem::path> files_;
  FileVersions versions_;
  std::filesystem::path folder_;
  Index index_;
  std::vector<std::size_t> visits_;  ///< For each image, the visit of an ArchiveWalk that has its bytes.
};

}  // namespace

std::unique_ptr<PackSource> open_archives(const SourceFiles& files, const SourceRequest& request) {
  return std::make_unique<ArchiveSource>(files, request);
}

}  // namespace trainer
