#include "report/regression.hpp"

#include <algorithm>
#include <charconv>
#include <map>
#include <tuple>

#include "report/curve.hpp"
#include "support/error.hpp"

namespace trainer::report {
namespace {

using Verdict = Comparison::Verdict;

/// By layout alone, since a run that died early may not have recorded its work.
std::map<Layout, long> extra_failures(std::span<const Run> baseline, std::span<const Run> runs) {
  std::map<Layout, long> failures;
  const auto tally = [&](std::span<const Run> side, long sign) {
    for (const Run& run : side) {
      if (run.outcome == Outcome::failed || run.outcome == Outcome::unfinished) failures[run.layout] += sign;
    }
  };
  tally(runs, 1);
  tally(baseline, -1);
  std::erase_if(failures, [](const auto& entry) { return entry.second <= 0; });
  return failures;
}

Verdict judge(const Comparison& comparison, double tolerance) {
  if (!comparison.before) return Verdict::added;
  if (!comparison.after) return Verdict::missing;
  // The margin keeps a point that is slower by exactly the tolerance from failing on rounding.
  return 1 - *comparison.after / *comparison.before > tolerance + 1e-12 ? Verdict::slower : Verdict::ok;
}

}  // namespace

bool Acceptance::passed() const { return std::ranges::all_of(comparisons, &Comparison::passed); }

Acceptance compare(std::span<const Run> baseline, std::span<const Run> runs, double tolerance) {
  std::map<std::tuple<CurveKey, long, Layout>, Comparison> pairs;
  const auto enter = [&](std::span<const Run> side, std::optional<double> Comparison::* speed) {
    for (const Curve& curve : make_curves(side)) {
      for (const Point& point : curve.points) {
        Comparison& pair = pairs[{curve.key, point.units, point.layout}];
        pair.work =
            curve.scaling() + "; " + describe_task(curve.key.work) + "; " + describe_hardware(curve.key.work);
        pair.layout = point.layout;
        pair.*speed = point.median;
      }
    }
  };
  enter(baseline, &Comparison::before);
  if (pairs.empty()) {
    throw InputError(
        "the baseline has no completed run with its own cores; point --baseline at a good sweep");
  }
  enter(runs, &Comparison::after);

  const std::map<Layout, long> failures = extra_failures(baseline, runs);
  std::map<Layout, long> unmatched = failures;
  Acceptance acceptance{.tolerance = tolerance};
  for (auto& [key, pair] : pairs) {
    pair.verdict = failures.contains(pair.layout) ? Verdict::failed : judge(pair, tolerance);
    unmatched.erase(pair.layout);
    acceptance.comparisons.push_back(pair);
  }
  for (const auto& [layout, extra] : unmatched) {
    acceptance.comparisons.push_back({.layout = layout, .verdict = Verdict::failed});
  }
  return acceptance;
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
