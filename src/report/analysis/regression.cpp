#include "report/analysis/regression.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "report/analysis/measurements.hpp"
#include "report/analysis/slow_nodes.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace trainer::report {
namespace {

using Verdict = PointComparison::Verdict;

/// A training that died early may not have recorded its workload, so failures are known by little else than
/// their layout.
struct FailureKey {
  FailureKey(const Workload& workload, RunLayout run_layout)
      : benchmark(BenchmarkKey{{workload}}.is_training() ? "" : workload.command), layout(run_layout) {}
  auto operator<=>(const FailureKey&) const = default;

  std::string benchmark;
  RunLayout layout;
};

std::set<FailureKey> extra_failures(const RecordSet& baseline, const RecordSet& records) {
  std::map<FailureKey, long> counts;
  const auto count_failures = [&](const RecordSet& side, long sign) {
    for (const Run* run : side.all_runs()) {
      if (run->outcome == RunOutcome::failed || run->outcome == RunOutcome::unfinished)
        counts[{run->workload, run->layout}] += sign;
    }
  };
  count_failures(records, 1);
  count_failures(baseline, -1);
  std::set<FailureKey> failures;
  for (const auto& [key, count] : counts) {
    if (count > 0) failures.insert(key);
  }
  return failures;
}

/// A median hides one slow node among the repeats, and among the nodes of a run it may hide behind a gain
/// elsewhere.
std::map<const Run*, std::vector<std::string>> slow_hosts_by_run(const RecordSet& records, double tolerance) {
  std::map<const Run*, std::vector<std::string>> hosts;
  for (const SlowNode& node : compare_nodes(make_curves(records.runs)).slow) {
    if (1 - 1 / (1 + node.slowdown) <= tolerance) continue;
    for (const Run* run : node.runs) hosts[run].push_back(node.host);
  }
  return hosts;
}

/// A sweep's baseline may have benchmarks beside its curves, which a new sweep need not repeat.
void drop_benchmarks_not_repeated(Measurements& before, const RecordSet& records) {
  if (std::ranges::none_of(before, [](const auto& entry) { return entry.first.work.is_training(); })) return;
  std::set<std::string> commands;
  for (const Run* run : records.all_runs()) commands.insert(run->workload.command);
  std::erase_if(before, [&](const auto& entry) {
    const BenchmarkKey& work = entry.first.work;
    return !work.is_training() && !commands.contains(work.key.workload.command);
  });
}

std::vector<std::string> describe_mismatches(const Measurements& before, const Measurements& after) {
  const std::vector<BenchmarkKey> new_works = works_of(after);
  std::vector<std::string> mismatches;
  for (const BenchmarkKey& work : works_of(before)) {
    const BenchmarkKey* const closest = closest_work(work, new_works);
    if (closest != nullptr && *closest == work) continue;
    mismatches.push_back(
        work.description() + ". " +
        (closest != nullptr ? "The nearest new runs have " + join(closest->differences_from(work), ", ") + "."
                            : "No new run of that command was measured."));
  }
  return mismatches;
}

void add_bad_nodes(const RecordSet& records, RegressionCheck& regression) {
  PointComparison screen{.workload = "trainer screen", .verdict = Verdict::bad_node};
  for (const auto& [node, run] : latest_verdicts(records.screen_runs)) {
    if (!node->is_ok()) screen.hosts.push_back(node->host);
  }
  if (!screen.hosts.empty()) regression.comparisons.push_back(screen);
}

Verdict verdict_of(const PointComparison& comparison, double tolerance) {
  if (!comparison.before) return Verdict::added;
  if (!comparison.after) return Verdict::missing;
  // The margin keeps a point that is slower by exactly the tolerance from failing on rounding.
  return 1 - *comparison.after / *comparison.before > tolerance + 1e-12 ? Verdict::slower : Verdict::ok;
}

}  // namespace

bool RegressionCheck::passed() const { return std::ranges::all_of(comparisons, &PointComparison::passed); }

RegressionCheck check_regression(const RecordSet& baseline, const RecordSet& records, double tolerance) {
  Measurements before = collect_measurements(baseline);
  if (before.empty()) {
    throw InputError(
        "the baseline has no completed run with its own cores; point --baseline at a good sweep");
  }
  drop_benchmarks_not_repeated(before, records);
  const Measurements after = collect_measurements(records);
  const auto slow_hosts = slow_hosts_by_run(records, tolerance);

  std::map<PointKey, PointComparison> comparisons;
  for (const auto& [point, repeats] : before) comparisons[point].before = median_value(repeats);
  for (const auto& [point, repeats] : after) {
    comparisons[point].after = median_value(repeats);
    std::set<std::string> hosts;
    for (const Measurement& repeat : repeats) {
      if (const auto slow = slow_hosts.find(repeat.run); slow != slow_hosts.end())
        hosts.insert(slow->second.begin(), slow->second.end());
    }
    comparisons[point].hosts.assign(hosts.begin(), hosts.end());
  }

  const std::set<FailureKey> failures = extra_failures(baseline, records);
  std::set<FailureKey> unmatched = failures;
  RegressionCheck regression{.tolerance = tolerance, .mismatches = describe_mismatches(before, after)};
  for (auto& [point, comparison] : comparisons) {
    const FailureKey key(point.work.key.workload, point.layout);
    comparison.workload = point.work.description();
    comparison.unit = point.work.unit;
    comparison.layout = point.layout;
    comparison.verdict = failures.contains(key) ? Verdict::failed : verdict_of(comparison, tolerance);
    if (comparison.passed() && !comparison.hosts.empty()) comparison.verdict = Verdict::slow_node;
    unmatched.erase(key);
    regression.comparisons.push_back(comparison);
  }
  for (const FailureKey& key : unmatched) {
    regression.comparisons.push_back({.workload = key.benchmark.empty() ? "" : "trainer " + key.benchmark,
                                      .layout = key.layout,
                                      .verdict = Verdict::failed});
  }
  add_bad_nodes(records, regression);
  return regression;
}

std::string_view name_of(Verdict verdict) {
  constexpr std::array names{"ok", "new", "slower", "missing", "failed", "slow node", "bad node"};
  return names.at(static_cast<std::size_t>(verdict));
}

}  // namespace trainer::report
