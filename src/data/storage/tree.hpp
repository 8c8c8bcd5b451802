#pragma once

#include <filesystem>

#include "data/storage/index.hpp"

namespace trainer {

/// Lists the images under `root`, reading each directory once and making no system call per image. An image's
/// class is its top folder, not counting one called `images`. Images without such a folder take their class
/// from val_annotations.txt. Classes are sorted by name, and some may be empty. Throws InputError.
Index index_tree(const std::filesystem::path& root);

}  // namespace trainer
