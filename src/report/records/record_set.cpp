#include "report/records/record_set.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <set>

#include "record/record_json.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace trainer::report {
namespace {

namespace fs = std::filesystem;

fs::path resolve(const fs::path& path) {
  std::error_code error;
  const fs::path resolved = fs::canonical(path, error);
  return error ? path : resolved;
}

/// Once a file has been read, it has a run or a problem, or is a report's summary and has neither.
struct RecordFile {
  fs::path path;
  std::string name;
  std::optional<Run> run;
  std::string problem;
  bool is_foreign = false;
};

struct RecordFinder {
  /// `name` is the file's name in the report. Below a folder, it is the path from that folder's own name.
  void visit(const fs::path& path, const fs::path& name) {
    // A path may be named twice, and links may form a loop.
    if (!visited.insert(resolve(path)).second) return;
    require_few_records(files.size() + 1, path);
    std::error_code error;
    if (!fs::is_directory(path, error)) return files.push_back({path, name});

    std::vector<fs::path> children;
    for (fs::directory_iterator entry(path, error), end; !error && entry != end; entry.increment(error)) {
      std::error_code dangling;
      if (entry->path().extension() == ".json" || entry->is_directory(dangling)) children.push_back(*entry);
    }
    if (error) files.push_back({.name = name, .problem = "cannot list the folder: " + error.message()});
    std::sort(children.begin(), children.end());
    for (const fs::path& child : children) {
      if (!excluded.contains(resolve(child))) visit(child, name / child.filename());
    }
  }

  std::set<fs::path> excluded;
  std::set<fs::path> visited;
  std::vector<RecordFile> files;
};

/// Uses threads because a record of thousands of nodes has megabytes, but only four because a login node is
/// shared.
void read_all(std::vector<RecordFile>& files) {
  std::atomic<std::size_t> next = 0;
  const auto read = [&] {
    for (std::size_t i = next++; i < files.size(); i = next++) {
      RecordFile& file = files[i];
      try {
        if (!file.problem.empty()) continue;
        const std::string bytes = read_file(file.path, max_record_mib);
        if (!bytes.starts_with(summary_signature)) file.run = summarize_record(parse_record(bytes));
      } catch (const NotARecord& error) {
        file.problem = error.what();
        file.is_foreign = true;
      } catch (const InputError& error) {
        file.problem = error.what();
      }
    }
  };
  std::array<std::future<void>, 4> readers;
  for (std::future<void>& reader : readers) reader = std::async(read);
  for (std::future<void>& reader : readers) reader.get();
}

}  // namespace

void RecordSet::add(Run run) {
  const std::string command = run.workload.command;
  if (run.record.evaluation && !run.record.evaluation->classes.empty())
    return evaluations.push_back(std::move(run));
  if (command == "eval" || command == "predict") return;
  if (command == "accept") return acceptances.push_back(std::move(run.record));
  std::vector<Run>& list = command == "allreduce" ? allreduce_runs
                           : command == "io"      ? io_runs
                           : command == "screen"  ? screen_runs
                                                  : runs;
  list.push_back(std::move(run));
}

void RecordSet::merge(RecordSet other) {
  for (std::vector<Run>* list :
       {&other.runs, &other.allreduce_runs, &other.io_runs, &other.screen_runs, &other.evaluations}) {
    for (Run& run : *list) add(std::move(run));
  }
  acceptances.insert(acceptances.end(), other.acceptances.begin(), other.acceptances.end());
  skipped.insert(skipped.end(), other.skipped.begin(), other.skipped.end());
}

std::vector<const Run*> RecordSet::all_runs() const {
  std::vector<const Run*> all;
  for (const std::vector<Run>* list : {&runs, &allreduce_runs, &io_runs, &screen_runs}) {
    for (const Run& run : *list) all.push_back(&run);
  }
  return all;
}

RecordSet load_records(const std::vector<fs::path>& paths, const std::vector<fs::path>& excluded,
                       const std::string& set) {
  RecordFinder finder;
  for (const fs::path& path : excluded) finder.excluded.insert(resolve(path));
  for (const fs::path& path : paths) {
    std::error_code error;
    if (!fs::exists(path, error)) {
      throw InputError(fmt::format("cannot find {}; name a run record or a folder of them", path.string()));
    }
    // A report gets passed on, so it names no more of the user's folders than it takes to tell files apart.
    finder.visit(path, paths.size() == 1 ? resolve(path).filename() : path);
  }
  read_all(finder.files);

  RecordSet records;
  for (RecordFile& file : finder.files) {
    if (file.run) {
      file.run->file = printable(file.name);
      file.run->workload.set = set;
      records.add(std::move(*file.run));
    } else if (!file.problem.empty()) {
      records.skipped.push_back({printable(file.name), printable(file.problem), file.is_foreign});
    }
  }
  return records;
}

}  // namespace trainer::report
