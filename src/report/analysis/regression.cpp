#include "report/analysis/regression.hpp"

#include <algorithm>
#include <charconv>
#include <map>
#include <tuple>

#include "report/analysis/curve.hpp"
#include "support/error.hpp"

namespace trainer::report {
namespace {

using Verdict = PointComparison::Verdict;

/// Counts failures by layout alone, since a run that died early may not have recorded its workload.
std::map<RunLayout, long> extra_failures(std::span<const Run> baseline, std::span<const Run> runs) {
  std::map<RunLayout, long> failures;
  const auto count_failures = [&](std::span<const Run> side, long sign) {
    for (const Run& run : side) {
      if (run.outcome == RunOutcome::failed || run.outcome == RunOutcome::unfinished)
        failures[run.layout] += sign;
    }
  };
  count_failures(runs, 1);
  count_failures(baseline, -1);
  std::erase_if(failures, [](const auto& entry) { return entry.second <= 0; });
  return failures;
}

Verdict verdict_of(const PointComparison& comparison, double tolerance) {
  if (!comparison.before) return Verdict::added;
  if (!comparison.after) return Verdict::missing;
  // The margin keeps a point that is slower by exactly the tolerance from failing on rounding.
  return 1 - *comparison.after / *comparison.before > tolerance + 1e-12 ? Verdict::slower : Verdict::ok;
}

}  // namespace

bool RegressionCheck::passed() const { return std::ranges::all_of(comparisons, &PointComparison::passed); }

RegressionCheck check_regression(std::span<const Run> baseline, std::span<const Run> runs, double tolerance) {
  std::map<std::tuple<CurveKey, long, RunLayout>, PointComparison> comparisons;
  const auto add_speeds = [&](std::span<const Run> side, std::optional<double> PointComparison::* speed) {
    for (const Curve& curve : make_curves(side)) {
      for (const Point& point : curve.points) {
        PointComparison& comparison = comparisons[{curve.key, point.compute_units, point.layout}];
        comparison.workload = curve.describe_scaling() + "; " + describe_task(curve.key.workload) + "; " +
                              describe_hardware(curve.key.workload);
        comparison.layout = point.layout;
        comparison.*speed = point.median;
      }
    }
  };
  add_speeds(baseline, &PointComparison::before);
  if (comparisons.empty()) {
    throw InputError(
        "the baseline has no completed run with its own cores; point --baseline at a good sweep");
  }
  add_speeds(runs, &PointComparison::after);

  const std::map<RunLayout, long> failures = extra_failures(baseline, runs);
  std::map<RunLayout, long> unmatched = failures;
  RegressionCheck regression{.tolerance = tolerance};
  for (auto& [key, comparison] : comparisons) {
    comparison.verdict =
        failures.contains(comparison.layout) ? Verdict::failed : verdict_of(comparison, tolerance);
    unmatched.erase(comparison.layout);
    regression.comparisons.push_back(comparison);
  }
  for (const auto& [layout, extra] : unmatched) {
    regression.comparisons.push_back({.layout = layout, .verdict = Verdict::failed});
  }
  return regression;
}

double parse_tolerance(std::string_view text) {
  const bool in_percent = text.ends_with('%');
  const std::string digits(text.substr(0, text.size() - (in_percent ? 1 : 0)));
  const char* const end = digits.data() + digits.size();
  double value = 0;
  const auto [stop, error] = std::from_chars(digits.data(), end, value);
  if (in_percent) value /= 100;
  if (error == std::errc{} && stop == end && value >= 0 && value < 1) return value;
  throw InputError("--tolerance " + std::string(text) + " is no share under 100%; write it as 5% or 0.05");
}

std::string_view name_of(Verdict verdict) {
  constexpr std::array names{"ok", "new", "slower", "missing", "failed"};
  return names.at(static_cast<std::size_t>(verdict));
}

}  // namespace trainer::report
