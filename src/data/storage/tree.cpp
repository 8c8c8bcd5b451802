#include "data/storage/tree.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "data/storage/annotations.hpp"
#include "data/storage/file_names.hpp"
#include "support/files.hpp"
#include "support/paths.hpp"
#include "support/progress.hpp"
#include "support/text.hpp"

namespace trainer {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

constexpr const char* annotations_name = "val_annotations.txt";
constexpr const char* kaggle_labels_name = "LOC_val_solution.csv";

/// Counts files, and keeps the path of the first.
struct FileCount {
  void add(const std::string& path) {
    if (count++ == 0) first = path;
  }

  std::size_t count = 0;
  std::string first;
};

/// All paths in here are relative to the split.
class TreeIndexer {
 public:
  TreeIndexer(const Folders& folders, fs::path root, const ListingOptions& options)
      : folders_(folders), root_(std::move(root)), options_(options) {}

  Index index() {
    read_top_level();
    const fs::path& labels = options_.labels;
    Index index = labels.empty() ? index_by_layout()
                                 : index_annotated(labels, read_file(labels, longest_list_mebibytes), true);
    if (index.size() == 0) refuse_empty_split("a folder that has one folder of images a class");
    require_nothing_left_out();
    return index;
  }

  Index index_unlabelled() {
    Index index = Index::unlabelled();
    const FolderListing top = list("");
    for (const std::string& name : top.images) index.add(name, 0);
    for (const std::string& name : top.folders)
      walk(name, [&](std::string_view image) { index.add(image, 0); });
    if (index.size() == 0) refuse_empty_split("a folder of images");
    require_nothing_left_out();
    return index;
  }

 private:
  using Visit = std::function<void(std::string_view image)>;

  void require_nothing_left_out() const {
    if (unread_.count > 0) {
      leave_out(options_,
                fmt::format("{} file(s) look like images of a format that is not read, such as {}",
                            unread_.count, (root_ / unread_.first).string()),
                "convert, rename or remove them");
    }
    if (not_unpacked_.count > 0) {
      leave_out(options_,
                fmt::format("{} archive(s) lie among the images, such as {}", not_unpacked_.count,
                            (root_ / not_unpacked_.first).string()),
                "unpack or remove them");
    }
  }

  FolderListing list(const std::string& prefix) {
    const fs::path folder = prefix.empty() ? root_ : root_ / prefix.substr(0, prefix.size() - 1);
    FolderListing listing = folders_.list(folder);
    if (!listing.left_out.empty()) count_left_out(listing, folder.filename(), prefix);
    return listing;
  }

  /// A camera's raw file beside its JPEG, or an archive beside what it held, is no loss.
  void count_left_out(const FolderListing& listing, const std::string& folder_name,
                      const std::string& prefix) {
    std::set<std::string_view> present(listing.folders.begin(), listing.folders.end());
    for (const std::string& image : listing.images) present.insert(without_extension(image));
    const std::string split = prefix.empty() ? split_in(folder_name) : "";
    for (const std::string& name : listing.left_out) {
      if (can_be_packed(name)) ++archives_;
      const std::size_t extension = archive_extension_size(name);
      const std::string stem(extension > 0 ? name.substr(0, name.size() - extension)
                                           : without_extension(name));
      if (present.contains(stem)) continue;
      if (is_any_archive(name)) {
        const bool is_origin =
            stem == folder_name || stem.ends_with("_img_" + split) || stem.ends_with("_devkit_t12");
        if (!is_origin || present.empty()) not_unpacked_.add(prefix + name);
      } else if (!prefix.empty() ||
                 !(name.ends_with(".npy") || name.ends_with(".svg") || name.ends_with(".ico")) ||
                 present.empty()) {
        // At the top, those are a split's labels, features or logo.
        unread_.add(prefix + name);
      }
    }
  }

  /// Reads the split's own folder, with its flat_folder merged in.
  void read_top_level() {
    const auto add = [&](const FolderListing& folder, const std::string& prefix) {
      for (const std::string& name : folder.images) loose_images_.push_back(prefix + name);
      for (const std::string& name : folder.folders) {
        if (prefix + name != flat_folder) class_folders_.emplace(name, prefix + name);
      }
      if (const std::string training = training_split_among(folder.folders); !training.empty()) {
        throw InputError(fmt::format("{} holds whole splits, not classes; name one of them, such as {}",
                                     root_.string(), (root_ / prefix / training).string()));
      }
    };
    const FolderListing top = list("");
    add(top, "");
    const std::string flat_prefix = fmt::format("{}/", flat_folder);
    if (std::ranges::binary_search(top.folders, flat_folder)) add(list(flat_prefix), flat_prefix);
  }

  void walk(const std::string& folder, const Visit& visit,
            std::set<std::pair<std::uint64_t, std::uint64_t>> above = {}) {
    const std::string prefix = folder + "/";
    const FolderListing content = list(prefix);
    if (content.identity && !above.insert(*content.identity).second) {
      throw InputError(
          fmt::format("{} links back to a folder above it; remove the link", (root_ / folder).string()));
    }
    for (const std::string& name : content.images) visit(prefix + name);
    for (const std::string& name : content.folders) walk(prefix + name, visit, above);
  }

  Index index_by_layout() {
    if (loose_images_.empty()) return index_class_folders();
    for (const fs::path& file : label_files(root_)) {
      if (const std::optional<std::string> text = folders_.read_text(file))
        return index_annotated(file.lexically_normal(), *text, false);
    }
    Index index = index_class_folders();
    // One picture may be a preview. More are likely left by sorting that stopped halfway.
    if (index.size() > 0 && loose_images_.size() > 1) {
      leave_out(options_,
                fmt::format("{} images are in no class folder, such as {}", loose_images_.size(),
                            (root_ / loose_images_.front()).string()),
                "sort or remove them");
    }
    return index;
  }

  Index index_class_folders() {
    Names classes;
    for (const auto& [name, folder] : class_folders_) {
      if (!classes.empty() && classes.back() == name) {
        throw InputError(fmt::format("{} has class {} both in itself and in {}/; remove one of the two",
                                     root_.string(), name, flat_folder));
      }
      classes.push_back(name);
    }
    Index index(std::move(classes));
    int label = 0;
    for (const auto& [name, folder] : class_folders_) {
      walk(folder, [&](std::string_view image) { index.add(image, label); });
      ++label;
    }
    return index;
  }

  /// Scripts that sort a flat folder may copy instead of move, or stop halfway. Each name counts once.
  Index index_annotated(const fs::path& file, std::string_view text, bool is_given) {
    const auto mismatch = [&](const std::string& problem) {
      return InputError(fmt::format("{}: {}; correct the file or the folder", file.string(), problem));
    };
    std::vector<std::pair<std::string, std::string_view>> found;  // Each path, and the class of its folder.
    for (const std::string& path : loose_images_) found.emplace_back(path, "");
    for (const auto& folder : class_folders_)
      walk(folder.second, [&](std::string_view path) { found.emplace_back(path, folder.first); });
    if (found.empty()) return {};

    Annotations annotations;
    try {
      std::vector<std::string_view> names;
      names.reserve(found.size());
      for (const auto& [path, folder_class] : found) names.push_back(file_name(path));
      annotations =
          parse_annotations(text, names, {options_.label_column, file.filename() == annotations_name});
    } catch (const FormatError& error) {
      throw InputError(fmt::format("{}: {}", file.string(), error.what()));
    }

    std::set<std::string_view> listed_classes;
    for (const auto& [image, name] : annotations) listed_classes.insert(name);
    std::map<std::string_view, std::string_view> paths;
    for (const auto& [path, folder] : found) {
      const auto line = annotations.find(file_name(path));
      if (line == annotations.end()) throw mismatch(fmt::format("no line gives a class to {}", path));
      // The user's own list may be of images in folders that mean nothing, such as one for each archive.
      const bool is_in_other_folder = !folder.empty() && folder != line->second;
      if (is_in_other_folder && (!is_given || listed_classes.contains(folder)))
        throw mismatch(fmt::format("it puts {} in class {}", path, line->second));
      if (const auto [first, is_new] = paths.emplace(line->first, path); !is_new && is_in_other_folder)
        throw mismatch(
            fmt::format("its line for {} could mean both {} and {}", line->first, first->second, path));
    }

    std::set<std::string> names;
    FileCount missing;
    for (const auto& [image, name] : annotations) {
      if (paths.contains(image)) {
        names.insert(name);
      } else {
        missing.add(image);
      }
    }
    if (missing.count > 0) {
      leave_out(options_,
                fmt::format("{} names {} image(s) that {} lacks, such as {}", file.string(), missing.count,
                            root_.string(), missing.first),
                "add them or remove their lines");
    }
    const Names classes(names.begin(), names.end());
    Index index(classes);
    for (const auto& [image, path] : paths)
      index.add(path, std::ranges::lower_bound(classes, annotations.find(image)->second) - classes.begin());
    return index;
  }

  [[noreturn]] void refuse_empty_split(std::string_view wanted) const {
    if (archives_ > loose_images_.size())
      throw InputError(
          fmt::format("{} holds archives and not images; {}", root_.string(), advise_packing(root_)));
    if (!loose_images_.empty()) {
      throw MissingLabels(fmt::format(
          "the images in {} have no classes; add {}, sort them into one folder a class, or name a list of "
          "their labels with --val-labels (--labels for trainer pack)",
          root_.string(), annotations_name));
    }
    const std::string others =
        unread_.count == 0
            ? ""
            : fmt::format(" of a format that trainer reads, but files such as {}", unread_.first);
    throw InputError(fmt::format("{} holds no images{}; name {}", root_.string(), others, wanted));
  }

  const Folders& folders_;
  const fs::path root_;
  const ListingOptions& options_;
  Names loose_images_;
  std::multimap<std::string, std::string> class_folders_;  ///< The key is the class name.
  FileCount unread_, not_unpacked_;
  std::size_t archives_ = 0;
};

}  // namespace

void leave_out(const ListingOptions& options, const std::string& problem, std::string_view fix) {
  if (!options.skip_bad_images)
    throw InputError(fmt::format("{}; {}, or give --skip-bad-images to do without them", problem, fix));
  print_warning(problem + "; doing without them");
}

Index index_tree(const Folders& folders, const fs::path& root, const ListingOptions& options) {
  return TreeIndexer(folders, root, options).index();
}

Index index_unlabelled_tree(const Folders& folders, const fs::path& root, const ListingOptions& options) {
  return TreeIndexer(folders, root, options).index_unlabelled();
}

std::vector<fs::path> label_files(const fs::path& root) {
  std::vector<fs::path> files{root / annotations_name};
  if (root.filename() == flat_folder) files.push_back(root.parent_path() / annotations_name);
  if (split_in(root.filename().string()) != "val") return files;
  // Kaggle has it four folders above ILSVRC/Data/CLS-LOC/val, and people move it nearer.
  for (const char* folder : {".", "..", "../..", "../../..", "../../../.."})
    files.push_back(root / folder / kaggle_labels_name);
  return files;
}

bool is_label_file_name(std::string_view name) {
  return name == annotations_name || name == kaggle_labels_name;
}

std::string training_split_among(const Names& folders) {
  const auto has = [&](const char* name) { return std::ranges::count(folders, name) > 0; };
  if (has("train") && (has("val") || has("valid") || has("validation") || has("test"))) return "train";
  const auto training = std::ranges::find(folders, "train", split_in);
  const auto is_held_out = [](const std::string& name) {
    return split_in(name) == "val" || split_in(name) == "test";
  };
  const bool are_splits =
      training != folders.end() && std::ranges::any_of(folders, is_held_out) && are_mostly_splits(folders);
  return are_splits ? *training : "";
}

std::string advise_packing(const fs::path& source) {
  // The pack takes the source's name, so that the advice for one split cannot overwrite another's.
  const std::string name = resolve_path(source).filename();
  return fmt::format(
      "pack it first, adding --split train or --split val if it holds both: trainer pack {} {}",
      shell_quoted(source), shell_quoted(name.substr(0, name.find('.', 1)) + ".pack"));
}

}  // namespace trainer
