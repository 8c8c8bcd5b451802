#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "report/record.hpp"

namespace trainer::report {

struct Skipped {
  std::string file;
  std::string reason;
};

struct Collection {
  std::vector<Run> runs;  ///< Of train and bench. Those of eval say nothing of scaling, and are passed over.
  std::vector<Run> allreduces;
  std::vector<Skipped> skipped;
};

/// Reads the given files, and every *.json below the given folders, each once and in order of name.
/// The search passes over `elsewhere`, so that a baseline kept among new results is not taken for one of
/// them. Throws InputError when one of `paths` does not exist.
Collection collect(const std::vector<std::filesystem::path>& paths,
                   const std::vector<std::filesystem::path>& elsewhere = {});

}  // namespace trainer::report
