#include "report/collection.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "report/text.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace trainer::report {
namespace {

namespace fs = std::filesystem;

fs::path resolve(const fs::path& path) {
  std::error_code error;
  const fs::path resolved = fs::canonical(path, error);
  return error ? path : resolved;
}

class Search {
 public:
  explicit Search(const std::vector<fs::path>& elsewhere) {
    for (const fs::path& path : elsewhere) elsewhere_.insert(resolve(path));
  }

  Collection take() { return std::move(found_); }

  /// `name` is what the report calls it: below a folder, the way from that folder's own name.
  void visit(const fs::path& path, const fs::path& name) {
    if (!visited_.insert(resolve(path)).second) return;  // Named twice, or a loop of links.
    std::error_code error;
    if (!fs::is_directory(path, error)) return read(path, name);

    std::vector<fs::path> children;
    for (fs::directory_iterator entry(path, error), end; !error && entry != end; entry.increment(error)) {
      std::error_code dangling;
      if (entry->path().extension() == ".json" || entry->is_directory(dangling)) children.push_back(*entry);
    }
    if (error) skip(name, "cannot list the folder: " + error.message());
    std::sort(children.begin(), children.end());
    for (const fs::path& child : children) {
      if (!elsewhere_.contains(resolve(child))) visit(child, name / child.filename());
    }
  }

 private:
  void read(const fs::path& path, const fs::path& name) {
    try {
      found_.runs.push_back(parse_record(MappedFile(path).text()));
      found_.runs.back().file = printable(name.string());
    } catch (const InputError& error) {
      skip(name, error.what());
    }
  }

  void skip(const fs::path& name, std::string_view reason) {
    found_.skipped.push_back({printable(name.string()), printable(reason)});
  }

  std::set<fs::path> elsewhere_;
  std::set<fs::path> visited_;
  Collection found_;
};

}  // namespace

Collection collect(const std::vector<fs::path>& paths, const std::vector<fs::path>& elsewhere) {
  Search search(elsewhere);
  for (const fs::path& path : paths) {
    std::error_code error;
    if (!fs::exists(path, error)) {
      throw InputError(fmt::format("cannot find {}; name a run record or a folder of them", path.string()));
    }
    // A report gets passed on, so it names no more of the user's folders than it takes to tell files apart.
    search.visit(path, paths.size() == 1 ? resolve(path).filename() : path);
  }
  return search.take();
}

}  // namespace trainer::report
