#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/records/record_set.hpp"

namespace trainer::report {

constexpr double default_tolerance = 0.05;

/// Compares one layout of one work in the baseline and in the new runs.
struct PointComparison {
  enum class Verdict {
    ok,
    added,
    slower,
    missing,
    failed,
    slow_node,
    bad_node,
    missing_node,
    other_nodes,
    unclear
  };

  bool passed() const {
    return verdict == Verdict::ok || verdict == Verdict::added || verdict == Verdict::other_nodes;
  }

  std::string workload;
  std::string unit;
  RunLayout layout;
  std::optional<double> before, after;  ///< These are medians.
  std::optional<double> noise;          ///< Chance may lower the median by this share.
  Verdict verdict = Verdict::ok;
  std::vector<std::string> hosts;  ///< These are the slow, bad or missing nodes.
};

struct RegressionCheck {
  bool passed() const;
  /// It is false if all that did not pass is unclear.
  bool failed() const;

  double tolerance = 0;
  std::vector<PointComparison> comparisons;
  /// For each work of the baseline that no new run did, a sentence says how the nearest new one differs.
  std::vector<std::string> mismatches;
};

/// Passes only if every point of `baseline` was measured again, at most `tolerance` (a fraction) or the noise
/// slower, no layout has more failed or unfinished runs than it had, and no node is slow, bad or lost. Throws
/// InputError if `baseline` has no point, or may have lost one with a file that could not be read.
RegressionCheck check_regression(const RecordSet& baseline, const RecordSet& records,
                                 std::optional<double> tolerance);

std::string_view name_of(PointComparison::Verdict verdict);

}  // namespace trainer::report
