// Puts the sets of records that --compare names side by side.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "report/analysis/findings.hpp"
#include "report/analysis/measurements.hpp"

namespace trainer::report {

/// One work of one set.
struct ComparedLine {
  std::string name;
  BenchmarkKey work;
  std::map<long, double> values;  ///< At each size this is the median of the fastest layout.
  std::map<long, Range> ranges;   ///< These are of that layout's repeats.
  /// This is the index of the first set's line that is most like this one. The first set's own lines have
  /// none.
  std::optional<std::size_t> reference;
  std::map<long, double> ratios;  ///< These are at the sizes that the reference has too.
};

/// All lines that have the same unit.
struct Comparison {
  std::string unit;
  /// Sizes count cores or GPUs if those mean the same on all lines, and otherwise nodes.
  std::string size_unit;
  std::vector<ComparedLine> lines;
};

/// `sets` has the names in the user's order. Ratios are against the first.
std::vector<Comparison> compare_sets(const Measurements& measurements, const std::vector<std::string>& sets);

/// Gives each line's ratio at the largest common size, and how its work differs.
Findings findings_of(const Comparison& comparison);

}  // namespace trainer::report
