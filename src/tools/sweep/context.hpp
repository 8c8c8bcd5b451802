#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tools/sweep/options.hpp"
#include "tools/sweep/plan.hpp"
#include "tools/sweep/results_folder.hpp"
#include "tools/sweep/site.hpp"

namespace trainer::sweep {

/// Holds all that is settled before a sweep submits or runs anything.
struct SweepContext {
  SweepRequest request;
  Site site;
  NodeShape node;
  std::vector<SweepRun> runs;  ///< All the planned runs, whether done or not.
  ResultsFolder results;
  std::filesystem::path jobscripts;
  std::filesystem::path this_program;
  std::string measured_program;  ///< The trainer that runs the points: $TRAINER, else this program.

  std::vector<SweepRun> missing_runs() const { return results.missing(runs); }
};

}  // namespace trainer::sweep
