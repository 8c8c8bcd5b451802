#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "data/storage/folders.hpp"
#include "data/storage/index.hpp"
#include "support/error.hpp"

namespace trainer {

/// A split may keep its images, or its class folders, in a folder of this name.
inline constexpr std::string_view flat_folder = "images";

/// A split has images, but nothing that gives them classes.
class MissingLabels : public InputError {
 public:
  using InputError::InputError;
};

/// What the user says about a split's files.
struct ListingOptions {
  std::filesystem::path labels;  ///< A list of labels on disk, for images without class folders.
  std::string label_column;
  bool skip_bad_images = false;  ///< It lets files that may hold images, and rows without one, be left out.
};

/// Throws InputError, which states the `problem` and its `fix`, unless the options let images be left out.
void leave_out(const ListingOptions& options, const std::string& problem, std::string_view fix);

/// Lists the images under `root`, reading each folder once. An image's class is its top folder, not counting
/// the flat_folder. Images without such a folder take their class from the first of label_files() that
/// exists. With `labels`, which is a file on disk, all take it from there. Classes are sorted by name, and
/// some may be empty. Throws InputError, also if it would leave out images.
Index index_tree(const Folders& folders, const std::filesystem::path& root,
                 const ListingOptions& options = {});

/// Lists all images under `root`, in whatever folders, without labels. It throws as index_tree() does.
Index index_unlabelled_tree(const Folders& folders, const std::filesystem::path& root,
                            const ListingOptions& options = {});

/// Returns the places where Tiny ImageNet and Kaggle's ImageNet keep the labels of a flat folder.
std::vector<std::filesystem::path> label_files(const std::filesystem::path& root);
bool is_label_file_name(std::string_view name);

/// Returns the folder for training if these folders are a data set's splits rather than classes, and else
/// nothing.
std::string training_split_among(const std::vector<std::string>& folders);

/// Returns the advice to pack `source`, with the command for it.
std::string advise_packing(const std::filesystem::path& source);

}  // namespace trainer
