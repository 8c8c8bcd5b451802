#include "report/collection.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <future>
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

/// A file to read, and then what it held: a run, or a problem.
struct Source {
  fs::path path;
  std::string name;
  std::optional<Run> run;
  std::string problem;
};

struct Search {
  /// `name` is what the report calls it: below a folder, the way from that folder's own name.
  void visit(const fs::path& path, const fs::path& name) {
    if (!visited.insert(resolve(path)).second) return;  // Named twice, or a loop of links.
    std::error_code error;
    if (!fs::is_directory(path, error)) return sources.push_back({path, name});

    std::vector<fs::path> children;
    for (fs::directory_iterator entry(path, error), end; !error && entry != end; entry.increment(error)) {
      std::error_code dangling;
      if (entry->path().extension() == ".json" || entry->is_directory(dangling)) children.push_back(*entry);
    }
    if (error) sources.push_back({.name = name, .problem = "cannot list the folder: " + error.message()});
    std::sort(children.begin(), children.end());
    for (const fs::path& child : children) {
      if (!elsewhere.contains(resolve(child))) visit(child, name / child.filename());
    }
  }

  std::set<fs::path> elsewhere;
  std::set<fs::path> visited;
  std::vector<Source> sources;
};

/// On a few threads: a record of thousands of nodes has megabytes, and a login node is shared.
void read_all(std::vector<Source>& sources) {
  std::atomic<std::size_t> next = 0;
  const auto read = [&] {
    for (std::size_t i = next++; i < sources.size(); i = next++) {
      Source& source = sources[i];
      try {
        if (source.problem.empty()) source.run = parse_record(MappedFile(source.path).text());
      } catch (const InputError& error) {
        source.problem = error.what();
      }
    }
  };
  std::array<std::future<void>, 4> readers;
  for (std::future<void>& reader : readers) reader = std::async(read);
  for (std::future<void>& reader : readers) reader.get();
}

}  // namespace

Collection collect(const std::vector<fs::path>& paths, const std::vector<fs::path>& elsewhere) {
  Search search;
  for (const fs::path& path : elsewhere) search.elsewhere.insert(resolve(path));
  for (const fs::path& path : paths) {
    std::error_code error;
    if (!fs::exists(path, error)) {
      throw InputError(fmt::format("cannot find {}; name a run record or a folder of them", path.string()));
    }
    // A report gets passed on, so it names no more of the user's folders than it takes to tell files apart.
    search.visit(path, paths.size() == 1 ? resolve(path).filename() : path);
  }
  read_all(search.sources);

  Collection collection;
  for (Source& source : search.sources) {
    if (source.run) {
      source.run->file = printable(source.name);
      const std::string& command = source.run->work.command;
      if (command == "eval") continue;
      (command == "allreduce" ? collection.allreduces : collection.runs).push_back(std::move(*source.run));
    } else {
      collection.skipped.push_back({printable(source.name), printable(source.problem)});
    }
  }
  return collection;
}

}  // namespace trainer::report
