#include "data/dataset.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "data/archives/source_files.hpp"
#include "data/images/bad_image.hpp"
#include "data/storage/file_names.hpp"
#include "data/storage/image_files.hpp"
#include "data/storage/tree.hpp"
#include "support/checksum.hpp"
#include "support/error.hpp"

namespace trainer {

namespace fs = std::filesystem;

namespace {

fs::path absolute_split_path(const fs::path& path) {
  std::error_code error;
  const fs::path absolute = fs::absolute(path, error);
  if (error) throw InputError(fmt::format("'{}' is not a path; name a folder or a pack", path.string()));
  return absolute.has_filename() ? absolute : absolute.parent_path();
}

}  // namespace

Dataset Dataset::open_with_own_classes(const fs::path& path, const ListingOptions& options) {
  Dataset dataset;
  dataset.path_ = absolute_split_path(path);
  if (std::error_code missing; fs::is_regular_file(dataset.path_, missing)) {
    if (is_archive_or_parquet(dataset.path_))
      throw InputError(fmt::format("{} is an archive; {}", path.string(), advise_packing(path)));
    dataset.pack_ = std::make_shared<PackFile>(dataset.path_);
    dataset.index_ = dataset.pack_->read_index();
    if (!options.labels.empty()) {
      throw InputError(
          fmt::format("{} is a pack, which has its labels; give {} to trainer pack --labels instead",
                      path.string(), options.labels.string()));
    }
  } else {
    dataset.index_ = index_tree(FoldersOnDisk(), dataset.path_, options);
  }
  return dataset;
}

Dataset Dataset::open(const fs::path& path, const std::vector<std::string>& classes,
                      const ListingOptions& options) {
  Dataset dataset = open_with_own_classes(path, options);
  if (!classes.empty()) {
    dataset.use_classes({classes, classes.size()});
    return dataset;
  }
  // An empty folder usually means that a copy was interrupted. Parquet may well name classes that it lacks.
  if (dataset.pack_) return dataset;
  const std::vector<std::size_t> counts = dataset.index_.images_per_class();
  const auto empty = std::find(counts.begin(), counts.end(), 0);
  if (empty != counts.end()) {
    throw InputError(fmt::format("class {} in {} has no images; add them or remove its folder",
                                 dataset.classes()[empty - counts.begin()], dataset.path_.string()));
  }
  return dataset;
}

Dataset Dataset::open_unlabelled(const fs::path& path, const ListingOptions& options) {
  Dataset dataset;
  dataset.path_ = absolute_split_path(path);
  if (std::error_code missing; !fs::is_regular_file(dataset.path_, missing)) {
    dataset.index_ = index_unlabelled_tree(FoldersOnDisk(), dataset.path_, options);
  } else if (const std::string name = dataset.path_.filename(); has_image_extension(name)) {
    dataset.path_ = dataset.path_.parent_path();
    dataset.index_ = Index::unlabelled();
    dataset.index_.add(name, 0);
  } else {
    dataset = open_with_own_classes(path);
    dataset.index_.relabel(Index::unlabelled().classes(), std::vector<int>(dataset.classes().size()));
  }
  return dataset;
}

Dataset Dataset::subset(const std::vector<std::uint32_t>& images) const {
  Dataset part = *this;
  part.index_ = Index(classes());
  for (const std::uint32_t image : images) part.index_.add(name(image), label(image));
  part.places_ = images;
  return part;
}

void Dataset::use_classes(const HeadClasses& head) { match_classes(index_, head, path_.string()); }

std::uint64_t Dataset::image_checksum(std::size_t image) const {
  try {
    return pack_ ? pack_->reader().image_checksum(places_.empty() ? image : places_[image])
                 : checksum(read(image));
  } catch (const BadImage&) {
    return checksum("");
  }
}

std::string Dataset::serialize() const {
  ByteWriter writer;
  writer.text(path_.native());
  writer.number(pack_ ? 1 : 0);
  if (pack_) writer.number(pack_->reader().content_checksum());
  index_.write(writer);
  return writer.take();
}

Dataset Dataset::deserialize(std::string_view bytes) {
  ByteReader reader(bytes);
  Dataset dataset;
  dataset.path_ = reader.text();
  if (reader.number() != 0) {
    dataset.pack_ = std::make_shared<PackFile>(dataset.path_);
    if (dataset.pack_->reader().content_checksum() != reader.number()) {
      throw InputError(
          fmt::format("{} is not the same pack on every node; copy it again", dataset.path_.string()));
    }
  }
  dataset.index_ = Index::read(reader);
  return dataset;
}

std::string Dataset::describe(std::size_t image) const {
  return pack_ ? fmt::format("{} in {}", name(image), path_.string()) : (path_ / name(image)).string();
}

std::string Dataset::read(std::size_t image) const {
  const std::size_t place = places_.empty() ? image : places_[image];
  // An image that staging could not read is empty in the copy. Reading the original then reports the cause.
  if (staged_) {
    try {
      std::string copy = staged_->reader().read_image(place);
      if (!copy.empty()) return copy;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a damaged copy says nothing of the original
    }
  }
  return pack_ ? pack_->reader().read_image(place) : read_image_file(path_ / name(image));
}

}  // namespace trainer
