#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "report/records/run.hpp"

namespace trainer::report {

struct SkippedFile {
  std::string file;
  std::string reason;
  bool is_foreign = false;  ///< It is sound JSON of something else, so no run was lost with it.
};

/// Every summary.json starts with this, so that a report among the records is not taken for one of them.
constexpr std::string_view summary_signature = "{\n \"summary_schema\":";

struct RecordSet {
  /// Files the run under its command.
  void add(Run run);
  /// Moves all of `other` here.
  void merge(RecordSet other);
  std::vector<const Run*> all_runs() const;

  /// These are the runs of train and bench. Those of predict are ignored, and so are those of eval that
  /// scored no classes.
  std::vector<Run> runs;
  std::vector<Run> allreduce_runs;
  std::vector<Run> io_runs;
  std::vector<Run> screen_runs;
  std::vector<Run> evaluations;  ///< These timed no step, so all_runs() leaves them out.
  std::vector<Record> acceptances;
  std::vector<SkippedFile> skipped;
};

/// Reads the given files, and every *.json below the given folders, each once and in order of name.
/// The search skips `excluded`, so that a baseline kept among new results is not taken for one of
/// them. Throws InputError when one of `paths` does not exist. `set` goes into each run's workload.
RecordSet load_records(const std::vector<std::filesystem::path>& paths,
                       const std::vector<std::filesystem::path>& excluded = {}, const std::string& set = {});

}  // namespace trainer::report
