#pragma once

#include <filesystem>

#include "data/index.hpp"

namespace trainer {

/// Lists the images under `root`, with one directory read a folder and no call a file. An image's class is
/// its top folder, not counting one called `images`. Images with no such folder take theirs from
/// val_annotations.txt. Classes are sorted by name, and some may be empty. Throws InputError.
Index index_tree(const std::filesystem::path& root);

}  // namespace trainer
