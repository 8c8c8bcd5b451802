#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "report/records/run.hpp"

namespace trainer::report {

/// Compares one layout of one curve in the baseline and in the new runs.
struct PointComparison {
  enum class Verdict { ok, added, slower, missing, failed };

  bool passed() const { return verdict == Verdict::ok || verdict == Verdict::added; }

  std::string workload;
  RunLayout layout;
  std::optional<double> before, after;  ///< These are medians, in images a second.
  Verdict verdict = Verdict::ok;
};

struct RegressionCheck {
  bool passed() const;

  double tolerance = 0;
  std::vector<PointComparison> comparisons;
};

/// Passes only if every point of `baseline` was measured again, at most `tolerance` (a fraction) slower, and
/// no layout has more failed or unfinished runs than it had. Throws InputError if `baseline` has no point.
RegressionCheck check_regression(std::span<const Run> baseline, std::span<const Run> runs, double tolerance);

/// Reads "5%" or "0.05" as a fraction. Throws InputError on anything else.
double parse_tolerance(std::string_view text);

std::string_view name_of(PointComparison::Verdict verdict);

}  // namespace trainer::report
