// Tells where a path leads, however it is spelt.
#pragma once

#include <filesystem>
#include <string>

namespace trainer {

/// Replaces a leading "~/", which a shell leaves alone within quotes or after "--flag=".
std::string expand_home(std::string path);

/// If `path` is a symbolic link, returns the file that writing through it would make or replace.
std::filesystem::path follow_links(std::filesystem::path path);

/// Returns the absolute path without links, "." or "..". It need not exist.
std::filesystem::path resolve_path(const std::filesystem::path& path);

/// Returns whether both paths lead to one file, now or once it is written.
bool is_same_file(const std::filesystem::path& a, const std::filesystem::path& b);

/// Returns whether `path` is `folder` or lies below it.
bool is_within(const std::filesystem::path& path, const std::filesystem::path& folder);

/// Returns the folder that holds this program's bin/, which is an install's prefix or a build folder.
std::filesystem::path install_prefix();

}  // namespace trainer
