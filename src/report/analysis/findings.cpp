#include "report/analysis/findings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "report/analysis/number_format.hpp"
#include "report/records/text.hpp"

namespace trainer::report {
namespace {

/// A node is slow when it computes this much longer than the median node of the same run.
constexpr double slow_node_threshold = 0.10;
/// Repeats that range over more than this share of their median are called noisy.
constexpr double noisy_spread_threshold = 0.10;

const Point& fastest_point(const Curve& curve) {
  return *std::ranges::max_element(curve.points, {}, &Point::median);
}

/// Returns the splits of the largest single node that was split in several ways, fastest first.
std::vector<const Point*> node_splits(const Curve& curve) {
  std::map<long, std::vector<const Point*>, std::greater<>> by_size;
  for (const Point& point : curve.points) {
    if (point.layout.nodes == 1) by_size[point.compute_units].push_back(&point);
  }
  for (auto& [compute_units, splits] : by_size) {
    std::ranges::stable_sort(splits, std::greater{}, &Point::median);
    if (splits.size() > 1) return splits;
  }
  return {};
}

Finding speed_finding(const Curve& curve) {
  const Point& top = fastest_point(curve);
  const Point& baseline = curve.main_baseline();
  std::string text = fmt::format("{} images/s on {}", format_number(top.median), curve.describe_point(top));
  if (curve.points.size() == 1) {
    return {"One layout only:",
            text + ". A curve needs more sizes with the same " +
                (curve.key.is_strong_scaling ? "global batch." : "batch per " + curve.unit() + ".")};
  }
  if (top.compute_units > baseline.compute_units) {
    text +=
        fmt::format(", {} times the speed of {}, at {} efficiency", format_number(top.speedup_over(baseline)),
                    curve.describe_size(baseline), format_percent(top.efficiency_against(baseline)));
  }
  return {"Top speed:",
          text + (top.compute_units < curve.points.back().compute_units ? ". Larger runs are slower." : ".")};
}

void add_layout_finding(const Curve& curve, Findings& findings) {
  const std::vector<const Point*> splits = node_splits(curve);
  if (splits.empty()) return;
  const Point &best = *splits[0], &second = *splits[1], &largest = *curve.fastest_points().back();
  std::string text =
      fmt::format("{} on {}, at {} images/s. That is {} ahead of {}{}.", describe_split(best.layout),
                  format_count(best.compute_units, curve.unit()), format_number(best.median),
                  format_percent(best.speedup_over(second) - 1, 1), describe_split(second.layout),
                  second.max >= best.min ? ", but their repeats overlap" : "");
  if (&best == curve.node_baseline() && describe_split(largest.layout) != describe_split(best.layout)) {
    text += fmt::format(" The largest run used {}, so its efficiency includes the cost of that choice.",
                        describe_split(largest.layout));
  }
  findings.push_back({"Best layout:", text});
}

/// Names the phase whose core- or GPU-seconds per image grew most, which is fair to weak and strong alike.
std::string explain_efficiency_loss(const Point& point, const Point& baseline) {
  if (!point.phases || !baseline.phases) return "The records do not say in which phase.";
  const auto share = [](const Point& of, std::size_t phase) {
    return (*of.phases)[phase] / std::accumulate(of.phases->begin(), of.phases->end(), 0.0);
  };
  const double cost = point.compute_units / point.median,
               baseline_cost = baseline.compute_units / baseline.median;
  StepPhaseSeconds growth{};
  for (std::size_t i = 0; i < phase_count; ++i)
    growth[i] = share(point, i) * cost - share(baseline, i) * baseline_cost;
  const std::size_t worst = std::ranges::max_element(growth) - growth.begin();
  constexpr std::array advice{
      "Each image costs more to compute, as when cores share memory bandwidth or batches get small.",
      "It includes waiting for slower ranks; a larger batch per rank hides more of it.",
      "Try trainer pack or node-local storage.",
      "Every rank repeats the update, so fewer ranks or a larger batch would help.",
      "That is time outside the timed phases."};
  const std::string shares =
      fmt::format("; it grew from {} to {} of a step", format_percent(share(baseline, worst)),
                  format_percent(share(point, worst)));
  return fmt::format("The phase to blame is {}, with {} of the loss{}. {}", name_of(StepPhase{worst}),
                     format_percent(std::min(1.0, growth[worst] / (cost - baseline_cost))),
                     worst == compute ? "" : shares, advice.at(worst));
}

/// Follows the line from `baseline` up to `max_units`.
void add_efficiency_finding(const Curve& curve, const Point& baseline, long max_units, Findings& findings) {
  std::vector<const Point*> line = curve.fastest_points();
  std::erase_if(line, [&](const Point* point) {
    return point->compute_units <= baseline.compute_units || point->compute_units > max_units;
  });
  if (line.empty()) return;
  const auto too_low = [&](const Point* point) { return point->is_inefficient_against(baseline); };
  const auto describe_efficiency = [&](const Point* point) {
    return format_percent(point->efficiency_against(baseline), 1) + " at " + curve.describe_size(*point);
  };
  const std::string against = "Against " + curve.describe_size(baseline) + ", efficiency ";
  const auto drop = std::ranges::find_if(line, too_low);
  if (drop == line.end()) {
    const double last = line.back()->efficiency_against(baseline);
    findings.push_back(
        {fmt::format("{}stays at {} or more up to {}:", against, format_percent(efficiency_threshold),
                     curve.describe_size(*line.back())),
         fmt::format("it is {} there.{}", format_percent(last, 1),
                     last > 1.05 ? " Over 100% means that the baseline uses its hardware less well." : ""),
         Tone::good});
    return;
  }
  std::string text = "to " + format_percent((*drop)->efficiency_against(baseline), 1);
  if (drop != line.begin()) text += ", from " + describe_efficiency(drop[-1]);
  text += ". " + explain_efficiency_loss(**drop, baseline);
  if (!too_low(line.back())) text += " Efficiency is back to " + describe_efficiency(line.back()) + ".";
  findings.push_back({fmt::format("{}falls under {} at {}:", against, format_percent(efficiency_threshold),
                                  curve.describe_size(**drop)),
                      text, Tone::warning});
}

void add_reliability_warnings(const Curve& curve, Findings& findings) {
  const Point& noisiest = *std::ranges::max_element(curve.points, {}, &Point::spread);
  if (noisiest.spread() > noisy_spread_threshold) {
    findings.push_back(
        {"Noisy:",
         fmt::format("the {} on {} range over {} of their median.", format_count(noisiest.runs.size(), "run"),
                     curve.describe_point(noisiest), format_percent(noisiest.spread())),
         Tone::warning});
  }
  std::vector<std::string> commits;
  for (const Point& point : curve.points) {
    for (const Run* run : point.runs) commits.push_back(run->provenance.commit);
  }
  if (std::ranges::adjacent_find(commits, std::not_equal_to{}) != commits.end()) {
    findings.push_back({"Mixed builds:", "this curve has runs of commits " + join_distinct(commits, 4) + ".",
                        Tone::warning});
  }
}

void add_slow_nodes(const std::vector<Run>& runs, Findings& findings) {
  std::map<std::string_view, std::vector<double>> slowdowns;
  for (const Run& run : runs) {
    if (run.outcome != RunOutcome::measured || run.compute_by_host.size() < 2) continue;
    std::vector<double> seconds;
    seconds.reserve(run.compute_by_host.size());
    for (const auto& [host, compute_seconds] : run.compute_by_host) seconds.push_back(compute_seconds);
    // This takes the lower median, so that the slower of two nodes is compared with the faster.
    const auto median = seconds.begin() + (seconds.size() - 1) / 2;
    std::ranges::nth_element(seconds, median);
    for (const auto& [host, compute_seconds] : run.compute_by_host)
      slowdowns[host].push_back(compute_seconds / *median - 1);
  }
  if (slowdowns.empty()) return;

  std::multimap<double, std::string, std::greater<>> slow;
  for (const auto& [host, values] : slowdowns) {
    const double slowdown = median_of(values);
    if (slowdown <= slow_node_threshold) continue;
    slow.emplace(slowdown, fmt::format("{} (by {}, in {})", host, format_percent(slowdown),
                                       format_count(values.size(), "run")));
  }
  if (slow.empty()) {
    findings.push_back(
        {"No slow node:",
         fmt::format("each of the {} computes within {} of its fellows' median, or faster.",
                     format_count(slowdowns.size(), "node"), format_percent(slow_node_threshold)),
         Tone::good});
    return;
  }
  std::vector<std::string> names;
  names.reserve(slow.size());
  for (const auto& [slowdown, name] : slow) names.push_back(name);
  findings.push_back({slow.size() == 1 ? "Slow node:" : "Slow nodes:",
                      join_distinct(names, 8) +
                          " took longer to compute than the other nodes of the same runs. Every rank waits "
                          "for the slowest, which shows as communication; try sbatch --exclude.",
                      Tone::bad});
}

/// Returns text such as "2 failed, 1 oversubscribed".
template <class Kind>
std::string format_tally(const std::map<Kind, long>& counts) {
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [kind, amount] : counts) parts.push_back(fmt::format("{} {}", amount, name_of(kind)));
  return join(parts, ", ");
}

}  // namespace

Highlights highlights_of(const Curve& curve) {
  const Point &top = fastest_point(curve), &baseline = curve.main_baseline(),
              &largest = *curve.fastest_points().back();
  Highlights highlights{{format_number(top.median), "images/s on " + curve.describe_size(top)}};
  if (largest.compute_units > baseline.compute_units) {
    const std::string span =
        fmt::format("on {}, against {}", curve.describe_size(largest), curve.describe_size(baseline));
    highlights.push_back({format_number(largest.speedup_over(baseline)) + "×", "speed-up " + span});
    highlights.push_back({format_percent(largest.efficiency_against(baseline)), "efficiency " + span});
  }
  if (const std::vector<const Point*> splits = node_splits(curve); !splits.empty()) {
    const RunLayout& best = splits.front()->layout;
    highlights.push_back(
        {fmt::format("{} × {}", best.ranks, best.threads), "ranks × threads, the best split of a node"});
  }
  return highlights;
}

Findings findings_of(const Curve& curve) {
  Findings findings{speed_finding(curve)};
  add_layout_finding(curve, findings);
  const Point* node = curve.node_baseline();
  const long largest = curve.points.back().compute_units;
  if (node != nullptr) add_efficiency_finding(curve, *node, largest, findings);
  add_efficiency_finding(curve, curve.baseline(), node != nullptr ? node->compute_units : largest, findings);
  add_reliability_warnings(curve, findings);
  return findings;
}

Findings findings_of(const RecordSet& records) {
  Findings findings;
  add_slow_nodes(records.runs, findings);
  std::map<RunOutcome, long> outcomes;
  for (const Run& run : records.runs) ++outcomes[run.outcome];
  const bool any_measured = outcomes.erase(RunOutcome::measured) > 0;
  if (!outcomes.empty()) {
    findings.push_back(
        {any_measured ? "Runs left out:" : "No scaling figures:",
         format_tally(outcomes) +
             ". Only runs that completed on cores or GPUs of their own count towards efficiency.",
         Tone::warning});
  }
  if (!records.skipped.empty()) {
    findings.push_back(
        {"Skipped:", format_count(records.skipped.size(), "file") + " with no readable record.",
         Tone::warning});
  }
  return findings;
}

Finding finding_of(const RegressionCheck& regression) {
  std::map<PointComparison::Verdict, long> verdicts;
  for (const PointComparison& comparison : regression.comparisons) ++verdicts[comparison.verdict];
  const std::string text = fmt::format("{}, with a tolerance of {:g}% on each point's median.",
                                       format_tally(verdicts), 100 * regression.tolerance);
  if (regression.passed()) return {"No regression against the baseline:", text, Tone::good};
  return {"Regression against the baseline:", text, Tone::bad};
}

}  // namespace trainer::report
