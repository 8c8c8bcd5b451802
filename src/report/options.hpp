// The command line of scaling-report.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "config/help.hpp"
#include "report/analysis/job_sizing.hpp"

namespace trainer::report {

struct NamedSet {
  std::string name;
  std::filesystem::path path;
};

struct ReportOptions {
  std::vector<std::filesystem::path> paths;
  std::filesystem::path output = "report";
  std::optional<std::filesystem::path> baseline;
  std::optional<double> tolerance;
  std::vector<NamedSet> compared;
  bool history = false;
  bool print_version = false;
  std::string title;
  std::optional<SizingGoal> goal;  ///< It is set once any of its flags is given.
};

/// Prints the help or the version, and returns nothing, if that was asked for. Throws InputError.
std::optional<ReportOptions> parse_options(const std::vector<std::string>& arguments);

Help help();

}  // namespace trainer::report
