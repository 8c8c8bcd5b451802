#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "report/records/run.hpp"

namespace trainer::report {

struct SkippedFile {
  std::string file;
  std::string reason;
};

struct RecordSet {
  /// These are the runs of train and bench. Those of eval say nothing about scaling, and are ignored.
  std::vector<Run> runs;
  std::vector<Run> allreduce_runs;
  std::vector<SkippedFile> skipped;
};

/// Reads the given files, and every *.json below the given folders, each once and in order of name.
/// The search skips `excluded`, so that a baseline kept among new results is not taken for one of
/// them. Throws InputError when one of `paths` does not exist.
RecordSet load_records(const std::vector<std::filesystem::path>& paths,
                       const std::vector<std::filesystem::path>& excluded = {});

}  // namespace trainer::report
