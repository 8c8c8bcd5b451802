#include "support/paths.hpp"

#include <algorithm>

#include "support/environment.hpp"

namespace trainer {
namespace {

namespace fs = std::filesystem;

/// This is the kernel's limit, past which opening the path reports a loop.
constexpr int most_links = 40;

}  // namespace

std::string expand_home(std::string path) {
  if (path.starts_with("~/")) path.replace(0, 1, environment("HOME").value_or("~"));
  return path;
}

fs::path follow_links(fs::path path) {
  for (int links = 0; links < most_links; ++links) {
    std::error_code is_no_link;
    const fs::path target = fs::read_symlink(path, is_no_link);
    if (is_no_link) break;
    path = path.parent_path() / target;
  }
  return path;
}

fs::path resolve_path(const fs::path& path) {
  std::error_code error;
  fs::path resolved = fs::absolute(path, error);
  // Each round resolves what exists. A ".." after a missing folder, or a link to a missing file, takes
  // another.
  for (int round = 0; round < most_links; ++round) {
    const fs::path next = fs::weakly_canonical(follow_links(resolved), error);
    if (error || next == resolved) break;
    resolved = next;
  }
  resolved = resolved.lexically_normal();
  return resolved.has_filename() ? resolved : resolved.parent_path();
}

bool is_same_file(const fs::path& a, const fs::path& b) {
  const fs::path first = resolve_path(a), second = resolve_path(b);
  // One folder can have two paths without any link, as under a bind mount.
  std::error_code missing;
  return first == second || fs::equivalent(first, second, missing) ||
         (first.filename() == second.filename() &&
          fs::equivalent(first.parent_path(), second.parent_path(), missing));
}

bool is_within(const fs::path& path, const fs::path& folder) {
  const fs::path inner = resolve_path(path), outer = resolve_path(folder);
  return std::ranges::mismatch(outer, inner).in1 == outer.end();
}

fs::path install_prefix() { return fs::read_symlink("/proc/self/exe").parent_path().parent_path(); }

}  // namespace trainer
