#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "report/analysis/analysis.hpp"
#include "report/records/record_set.hpp"

namespace trainer::report {

struct RenderedReport {
  std::map<std::string, std::string> files;  ///< Each file's name maps to its contents.
  std::string summary;                       ///< These findings and tables go to standard output.
};

/// `records` must have at least one run. The same input gives the same bytes.
RenderedReport make_report(const RecordSet& records, const Request& request = {});

/// Writes the files, and removes those of an earlier report that this one lacks. Throws InputError,
/// before it writes any, if one would replace a file that no report made.
void write_report(const RenderedReport& report, const std::filesystem::path& folder);

}  // namespace trainer::report
