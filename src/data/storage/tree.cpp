#include "data/storage/tree.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <set>
#include <system_error>

#include "data/storage/annotations.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/progress.hpp"

namespace trainer {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

constexpr const char* annotations_name = "val_annotations.txt";
constexpr const char* flat_folder = "images";

bool contains(const Names& sorted, std::string_view name) {
  return std::binary_search(sorted.begin(), sorted.end(), name);
}

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

/// Matches the entries that editors, archivers and file systems leave behind.
bool is_ignored(std::string_view name) {
  return name.starts_with('.') || name == "__MACOSX" || name == "__pycache__" || name == "lost+found";
}

[[noreturn]] void fail_to_read(const fs::path& path) {
  const std::string reason = std::generic_category().message(errno);
  throw InputError(
      fmt::format("cannot read {}: {}; check the path and its permissions", path.string(), reason));
}

struct FolderListing {
  std::pair<dev_t, ino_t> identity;
  Names images;
  Names folders;
};

FolderListing read_folder(const fs::path& path) {
  const auto close_folder = [](DIR* stream) { closedir(stream); };
  const std::unique_ptr<DIR, decltype(close_folder)> stream(opendir(path.c_str()));
  struct stat status{};
  if (!stream || fstat(dirfd(stream.get()), &status) != 0) fail_to_read(path);

  FolderListing folder{.identity = {status.st_dev, status.st_ino}};
  while (true) {
    errno = 0;
    const dirent* entry = readdir(stream.get());
    if (entry == nullptr) break;
    const std::string_view name = entry->d_name;
    if (is_ignored(name)) continue;
    if (entry->d_type == DT_DIR) {
      folder.folders.emplace_back(name);
    } else if (has_image_extension(name)) {
      folder.images.emplace_back(name);
    } else if (entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN) {
      // A broken link may have been a class, and without it every later class has another number.
      if (fstatat(dirfd(stream.get()), entry->d_name, &status, 0) != 0) fail_to_read(path / name);
      if (S_ISDIR(status.st_mode)) folder.folders.emplace_back(name);
    }
  }
  if (errno != 0) fail_to_read(path);
  std::sort(folder.images.begin(), folder.images.end());
  std::sort(folder.folders.begin(), folder.folders.end());
  return folder;
}

/// A split's top level, with its `images` folder merged in. Paths are relative to the split.
struct TopLevel {
  Names loose_images;
  std::multimap<std::string, std::string> class_folders;  ///< The key is the class name.
};

TopLevel read_top_level(const fs::path& root) {
  TopLevel top;
  const auto add = [&](const FolderListing& folder, const std::string& prefix) {
    for (const std::string& name : folder.images) top.loose_images.push_back(prefix + name);
    for (const std::string& name : folder.folders) {
      if (prefix + name != flat_folder) top.class_folders.emplace(name, prefix + name);
    }
  };
  const FolderListing folder = read_folder(root);
  for (const char* split : {"val", "valid", "validation", "test"}) {
    if (contains(folder.folders, "train") && contains(folder.folders, split)) {
      throw InputError(fmt::format("{} holds whole splits, not classes; name one of them, such as {}",
                                   root.string(), (root / "train").string()));
    }
  }
  add(folder, "");
  if (contains(folder.folders, flat_folder))
    add(read_folder(root / flat_folder), flat_folder + std::string("/"));
  return top;
}

/// Calls `visit` with the relative path of each image under root / folder, following links.
void walk(const fs::path& root, const std::string& folder, const std::function<void(std::string_view)>& visit,
          std::set<std::pair<dev_t, ino_t>> above = {}) {
  const FolderListing content = read_folder(root / folder);
  if (!above.insert(content.identity).second) {
    throw InputError(
        fmt::format("{} links back to a folder above it; remove the link", (root / folder).string()));
  }
  const std::string prefix = folder + "/";
  for (const std::string& name : content.images) visit(prefix + name);
  for (const std::string& name : content.folders) walk(root, prefix + name, visit, above);
}

Index index_class_folders(const fs::path& root, const TopLevel& top) {
  Names classes;
  for (const auto& [name, folder] : top.class_folders) {
    if (!classes.empty() && classes.back() == name) {
      throw InputError(fmt::format("{} has class {} both in itself and in {}/; remove one of the two",
                                   root.string(), name, flat_folder));
    }
    classes.push_back(name);
  }
  Index index(std::move(classes));
  int label = 0;
  for (const auto& [name, folder] : top.class_folders) {
    walk(root, folder, [&](std::string_view image) { index.add(image, label); });
    ++label;
  }
  return index;
}

/// Scripts that sort a flat folder may copy instead of move, or stop halfway. Each name counts once.
Index index_annotated(const fs::path& root, const TopLevel& top, const fs::path& file) {
  const auto mismatch = [&](const std::string& problem) {
    return InputError(fmt::format("{}: {}; correct the file or the folder", file.string(), problem));
  };
  Annotations annotations;
  try {
    annotations = parse_annotations(MappedFile(file).text());
  } catch (const FormatError& error) {
    throw mismatch(error.what());
  }

  std::map<std::string_view, std::string> paths;
  const auto place = [&](std::string_view path, std::string_view folder_class) {
    const auto found = annotations.find(file_name(path));
    if (found == annotations.end()) throw mismatch(fmt::format("no line gives a class to {}", path));
    if (!folder_class.empty() && folder_class != found->second) {
      throw mismatch(fmt::format("it puts {} in class {}", path, found->second));
    }
    paths.emplace(found->first, path);
  };
  for (const std::string& path : top.loose_images) place(path, "");
  for (const auto& folder : top.class_folders) {
    walk(root, folder.second, [&](std::string_view path) { place(path, folder.first); });
  }

  std::set<std::string> names;
  for (const auto& [image, name] : annotations) names.insert(name);
  const Names classes(names.begin(), names.end());
  Index index(classes);
  for (const auto& [image, name] : annotations) {
    if (!paths.contains(image)) throw mismatch(fmt::format("it names {}, which is missing", image));
    index.add(paths[image], std::lower_bound(classes.begin(), classes.end(), name) - classes.begin());
  }
  return index;
}

}  // namespace

Index index_tree(const fs::path& root) {
  const TopLevel top = read_top_level(root);
  const std::size_t loose = top.loose_images.size();
  if (loose > 0) {
    std::error_code ignored;
    if (fs::exists(root / annotations_name, ignored))
      return index_annotated(root, top, root / annotations_name);
    const fs::path beside = root.parent_path() / annotations_name;
    if (root.filename() == flat_folder && fs::exists(beside, ignored))
      return index_annotated(root, top, beside);
  }

  Index index = index_class_folders(root, top);
  if (index.size() == 0) {
    throw InputError(
        loose == 0
            ? fmt::format("{} holds no images; name a folder that has one folder of images a class",
                          root.string())
            : fmt::format("the images in {} have no classes; add {} or sort them into one folder a class",
                          root.string(), annotations_name));
  }
  if (loose > 0) {
    print_warning(fmt::format("leaving out {} image(s) that are in no class folder, such as {}", loose,
                              (root / top.loose_images.front()).string()));
  }
  return index;
}

}  // namespace trainer
