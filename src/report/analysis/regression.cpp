#include "report/analysis/regression.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "report/analysis/measurements.hpp"
#include "report/analysis/noise.hpp"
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
std::map<const Run*, std::vector<const SlowNode*>> slow_nodes_by_run(const NodeComparison& nodes) {
  std::map<const Run*, std::vector<const SlowNode*>> slow;
  for (const SlowNode& node : nodes.slow) {
    for (const Run* run : node.runs) slow[run].push_back(&node);
  }
  return slow;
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

/// A folder that was copied for the baseline and then measured into again still has the old runs, which
/// would pull the new medians up and pass for noise.
void drop_runs_of_the_baseline(const Measurements& before, Measurements& after) {
  const auto key_of = [](const Measurement& of) {
    return std::pair<std::string_view, double>(of.run->record.started_at, of.value);
  };
  for (auto& [point, repeats] : after) {
    if (!before.contains(point)) continue;
    std::set<std::pair<std::string_view, double>> old_runs;
    for (const Measurement& repeat : before.at(point)) old_runs.insert(key_of(repeat));
    const auto is_old = [&](const Measurement& repeat) { return old_runs.contains(key_of(repeat)); };
    const std::size_t copies = std::ranges::count_if(repeats, is_old);
    if (copies == before.at(point).size() && copies < repeats.size()) std::erase_if(repeats, is_old);
  }
}

std::vector<std::string> describe_mismatches(const Measurements& before, const Measurements& after) {
  constexpr std::size_t most_described = 20;
  const std::vector<BenchmarkKey> new_works = works_of(after);
  std::vector<std::string> mismatches;
  for (const BenchmarkKey& work : works_of(before)) {
    if (std::ranges::binary_search(new_works, work)) continue;
    if (mismatches.size() == most_described) break;
    const BenchmarkKey* const closest = closest_work(work, new_works);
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

/// Names the baseline's sound nodes that no new screen had. As many others may stand in for them, since a
/// scheduler chooses the nodes.
void add_missing_nodes(const RecordSet& baseline, const RecordSet& records, RegressionCheck& regression) {
  std::set<std::string_view> screened;
  for (const auto& [node, run] : latest_verdicts(records.screen_runs)) screened.insert(node->host);
  PointComparison screen{.workload = "trainer screen"};
  std::size_t sound = 0;
  for (const auto& [node, run] : latest_verdicts(baseline.screen_runs)) {
    if (!node->is_ok()) continue;
    ++sound;
    if (!screened.contains(node->host)) screen.hosts.push_back(node->host);
  }
  screen.verdict = screened.size() < sound ? Verdict::missing_node : Verdict::other_nodes;
  if (!screened.empty() && !screen.hosts.empty()) regression.comparisons.push_back(screen);
}

Verdict verdict_of(const std::vector<Measurement>& before, const std::vector<Measurement>& after,
                   std::optional<double> noise, std::optional<double> tolerance) {
  const double drop = 1 - median_value(after) / median_value(before);
  // The margin keeps a point that is slower by exactly the tolerance from failing on rounding.
  if (drop <= tolerance.value_or(default_tolerance) + 1e-12) return Verdict::ok;
  // Two runs on a sound machine seldom differ by more than this.
  constexpr double large_drop = 0.15;
  if (!noise)
    return tolerance || drop > std::max(large_drop, after.front().own_tolerance) ? Verdict::slower
                                                                                 : Verdict::unclear;
  if (drop <= *noise) return drop > 2 * large_drop ? Verdict::unclear : Verdict::ok;
  return drop > large_drop || range_of(after).max < range_of(before).min ? Verdict::slower : Verdict::ok;
}

/// A point that the baseline lacks passes, which it must not do because its records could not be read.
void require_whole_baseline(const RecordSet& baseline) {
  const auto unread = std::ranges::find(baseline.skipped, false, &SkippedFile::is_foreign);
  if (unread == baseline.skipped.end()) return;
  throw InputError(
      fmt::format("--baseline lacks a point, which may have been in {} ({}); restore or remove that file",
                  unread->file, unread->reason));
}

}  // namespace

bool RegressionCheck::passed() const { return std::ranges::all_of(comparisons, &PointComparison::passed); }

bool RegressionCheck::failed() const {
  return std::ranges::any_of(comparisons, [](const PointComparison& one) {
    return !one.passed() && one.verdict != Verdict::unclear;
  });
}

RegressionCheck check_regression(const RecordSet& baseline, const RecordSet& records,
                                 std::optional<double> tolerance) {
  Measurements before = collect_measurements(baseline);
  if (before.empty()) {
    throw InputError(
        "the baseline has no completed run with its own cores; point --baseline at a good sweep");
  }
  drop_benchmarks_not_repeated(before, records);
  Measurements after = collect_measurements(records);
  drop_runs_of_the_baseline(before, after);
  RegressionCheck regression{.tolerance = tolerance.value_or(default_tolerance),
                             .mismatches = describe_mismatches(before, after)};
  const NodeComparison nodes = compare_nodes(make_curves(records.runs));
  const auto slow_nodes = slow_nodes_by_run(nodes);
  // A slow node would itself count as noise among the new runs.
  const Noise noise({&before, &after}), noise_before({&before});

  std::map<PointKey, PointComparison> comparisons;
  for (const auto& [point, repeats] : before)
    comparisons[point] = {.before = median_value(repeats), .verdict = Verdict::missing};
  for (const auto& [point, repeats] : after) {
    PointComparison& comparison = comparisons[point];
    comparison.after = median_value(repeats);
    if (comparison.before) {
      comparison.noise = noise.largest_drop(point, before.at(point).size(), repeats.size());
      comparison.verdict = verdict_of(before.at(point), repeats, comparison.noise, tolerance);
    } else {
      require_whole_baseline(baseline);
      comparison.verdict = Verdict::added;
    }
    std::set<std::string> hosts;
    for (const Measurement& repeat : repeats) {
      if (!slow_nodes.contains(repeat.run)) continue;
      for (const SlowNode* node : slow_nodes.at(repeat.run)) {
        const double chance = noise_before.largest_drop(point, repeats.size(), node->runs.size()).value_or(0);
        if (1 - 1 / (1 + node->slowdown) > std::max(regression.tolerance, chance)) hosts.insert(node->host);
      }
    }
    comparison.hosts.assign(hosts.begin(), hosts.end());
  }

  const std::set<FailureKey> failures = extra_failures(baseline, records);
  std::set<FailureKey> unmatched = failures;
  for (auto& [point, comparison] : comparisons) {
    const FailureKey key(point.work.key.workload, point.layout);
    comparison.workload = point.work.description();
    comparison.unit = point.work.unit;
    comparison.layout = point.layout;
    if (!comparison.hosts.empty() && comparison.verdict != Verdict::slower)
      comparison.verdict = Verdict::slow_node;
    if (failures.contains(key)) comparison.verdict = Verdict::failed;
    unmatched.erase(key);
    regression.comparisons.push_back(comparison);
  }
  for (const FailureKey& key : unmatched) {
    regression.comparisons.push_back({.workload = key.benchmark.empty() ? "" : "trainer " + key.benchmark,
                                      .layout = key.layout,
                                      .verdict = Verdict::failed});
  }
  add_bad_nodes(records, regression);
  add_missing_nodes(baseline, records, regression);
  return regression;
}

std::string_view name_of(Verdict verdict) {
  constexpr std::array names{"ok",        "new",      "slower",       "missing",     "failed",
                             "slow node", "bad node", "missing node", "other nodes", "unclear"};
  return names.at(static_cast<std::size_t>(verdict));
}

}  // namespace trainer::report
