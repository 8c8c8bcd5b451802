#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "report/collection.hpp"
#include "report/plan.hpp"
#include "report/regression.hpp"

namespace trainer::report {

struct Report {
  std::map<std::string, std::string> files;  ///< Name to contents.
  std::string summary;                       ///< The findings and main tables, for standard output.
};

/// `collection` has at least one run. Without a goal, curves that have a model are given the default one.
/// The same input gives the same bytes.
Report make_report(const Collection& collection, const std::optional<Goal>& goal = {},
                   const std::optional<Acceptance>& acceptance = {});

/// Also removes the plots of an earlier report that this one lacks.
void write_report(const Report& report, const std::filesystem::path& folder);

}  // namespace trainer::report
