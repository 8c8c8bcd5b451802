#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "report/analysis/job_sizing.hpp"
#include "report/analysis/regression.hpp"
#include "report/records/record_set.hpp"

namespace trainer::report {

struct RenderedReport {
  std::map<std::string, std::string> files;  ///< Each file's name maps to its contents.
  std::string summary;                       ///< These findings and tables go to standard output.
};

/// `records` must have at least one run. Without a goal, curves that have a model are given the default one.
/// The same input gives the same bytes.
RenderedReport make_report(const RecordSet& records, const std::optional<SizingGoal>& goal = {},
                           const std::optional<RegressionCheck>& regression = {});

/// Writes the files, and removes the plots of an earlier report that this one lacks.
void write_report(const RenderedReport& report, const std::filesystem::path& folder);

}  // namespace trainer::report
