#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/records/record_set.hpp"

namespace trainer::report {

/// Compares one layout of one work in the baseline and in the new runs.
struct PointComparison {
  enum class Verdict { ok, added, slower, missing, failed, slow_node, bad_node };

  bool passed() const { return verdict == Verdict::ok || verdict == Verdict::added; }

  std::string workload;
  std::string unit;
  RunLayout layout;
  std::optional<double> before, after;  ///< These are medians.
  Verdict verdict = Verdict::ok;
  std::vector<std::string> hosts;  ///< These are the slow or bad nodes.
};

struct RegressionCheck {
  bool passed() const;

  double tolerance = 0;
  std::vector<PointComparison> comparisons;
  /// For each work of the baseline that no new run did, a sentence says how the nearest new one differs.
  std::vector<std::string> mismatches;
};

/// Passes only if every point of `baseline` was measured again, at most `tolerance` (a fraction) slower, no
/// layout has more failed or unfinished runs than it had, and no node is slow or bad. Throws InputError if
/// `baseline` has no point.
RegressionCheck check_regression(const RecordSet& baseline, const RecordSet& records, double tolerance);

std::string_view name_of(PointComparison::Verdict verdict);

}  // namespace trainer::report
