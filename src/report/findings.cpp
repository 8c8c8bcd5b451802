#include "report/findings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "report/text.hpp"

namespace trainer::report {
namespace {

/// A node is slow when it computes this much longer than the median node of the same run.
constexpr double slow_node_excess = 0.10;
/// Repeats that range over more than this share of their median are called noisy.
constexpr double noisy_spread = 0.10;

const Point& top_speed(const Curve& curve) {
  return *std::ranges::max_element(curve.points, {}, &Point::median);
}

/// The splits of the largest single node that was split in several ways, fastest first.
std::vector<const Point*> node_splits(const Curve& curve) {
  std::map<long, std::vector<const Point*>, std::greater<>> by_size;
  for (const Point& point : curve.points) {
    if (point.layout.nodes == 1) by_size[point.units].push_back(&point);
  }
  for (auto& [units, splits] : by_size) {
    std::ranges::stable_sort(splits, std::greater{}, &Point::median);
    if (splits.size() > 1) return splits;
  }
  return {};
}

Finding speed_finding(const Curve& curve) {
  const Point& top = top_speed(curve);
  const Point& baseline = curve.headline_baseline();
  std::string text = fmt::format("{} images/s on {}", number(top.median), curve.name_of(top));
  if (curve.points.size() == 1) {
    return {"One layout only:", text + ". A curve needs more sizes with the same " +
                                    (curve.key.strong ? "global batch." : "batch per " + curve.unit() + ".")};
  }
  if (top.units > baseline.units) {
    text += fmt::format(", {} times the speed of {}, at {} efficiency", number(top.speedup_over(baseline)),
                        curve.size_of(baseline), percent(top.efficiency_against(baseline)));
  }
  return {"Top speed:", text + (top.units < curve.points.back().units ? ". Larger runs are slower." : ".")};
}

void add_layout_finding(const Curve& curve, Findings& findings) {
  const std::vector<const Point*> splits = node_splits(curve);
  if (splits.empty()) return;
  const Point &best = *splits[0], &second = *splits[1], &largest = *curve.line().back();
  std::string text = fmt::format(
      "{} on {}, at {} images/s. That is {} ahead of {}{}.", describe_split(best.layout),
      count(best.units, curve.unit()), number(best.median), percent(best.speedup_over(second) - 1, 1),
      describe_split(second.layout), second.max >= best.min ? ", but their repeats overlap" : "");
  if (&best == curve.node_baseline() && describe_split(largest.layout) != describe_split(best.layout)) {
    text += fmt::format(" The largest run used {}, so its efficiency includes the cost of that choice.",
                        describe_split(largest.layout));
  }
  findings.push_back({"Best layout:", text});
}

/// Names the phase whose core- or GPU-seconds per image grew most, which is fair to weak and strong alike.
std::string blame(const Point& point, const Point& baseline) {
  if (!point.phases || !baseline.phases) return "The records do not say in which phase.";
  const auto share = [](const Point& of, std::size_t phase) {
    return (*of.phases)[phase] / std::accumulate(of.phases->begin(), of.phases->end(), 0.0);
  };
  const double cost = point.units / point.median, baseline_cost = baseline.units / baseline.median;
  Phases growth{};
  for (std::size_t i = 0; i < phase_count; ++i)
    growth[i] = share(point, i) * cost - share(baseline, i) * baseline_cost;
  const std::size_t worst = std::ranges::max_element(growth) - growth.begin();
  constexpr std::array advice{
      "Each image costs more to compute, as when cores share memory bandwidth or batches get small.",
      "It includes waiting for slower ranks; a larger batch per rank hides more of it.",
      "Try trainer pack or node-local storage.",
      "Every rank repeats the update, so fewer ranks or a larger batch would help.",
      "That is time outside the timed phases."};
  const std::string shares = fmt::format("; it grew from {} to {} of a step", percent(share(baseline, worst)),
                                         percent(share(point, worst)));
  return fmt::format("The phase to blame is {}, with {} of the loss{}. {}", name_of(Phase{worst}),
                     percent(std::min(1.0, growth[worst] / (cost - baseline_cost))),
                     worst == compute ? "" : shares, advice.at(worst));
}

/// Follows the line from `baseline` up to `max_units`.
void add_efficiency_finding(const Curve& curve, const Point& baseline, long max_units, Findings& findings) {
  std::vector<const Point*> line = curve.line();
  std::erase_if(
      line, [&](const Point* point) { return point->units <= baseline.units || point->units > max_units; });
  if (line.empty()) return;
  const auto too_low = [&](const Point* point) { return point->wasteful_against(baseline); };
  const auto reading = [&](const Point* point) {
    return percent(point->efficiency_against(baseline), 1) + " at " + curve.size_of(*point);
  };
  const std::string against = "Against " + curve.size_of(baseline) + ", efficiency ";
  const auto drop = std::ranges::find_if(line, too_low);
  if (drop == line.end()) {
    const double last = line.back()->efficiency_against(baseline);
    findings.push_back(
        {fmt::format("{}stays at {} or more up to {}:", against, percent(efficiency_floor),
                     curve.size_of(*line.back())),
         fmt::format("it is {} there.{}", percent(last, 1),
                     last > 1.05 ? " Over 100% means that the baseline uses its hardware less well." : ""),
         Tone::good});
    return;
  }
  std::string text = "to " + percent((*drop)->efficiency_against(baseline), 1);
  if (drop != line.begin()) text += ", from " + reading(drop[-1]);
  text += ". " + blame(**drop, baseline);
  if (!too_low(line.back())) text += " Efficiency is back to " + reading(line.back()) + ".";
  findings.push_back(
      {fmt::format("{}falls under {} at {}:", against, percent(efficiency_floor), curve.size_of(**drop)),
       text, Tone::warning});
}

void add_doubts(const Curve& curve, Findings& findings) {
  const Point& noisiest = *std::ranges::max_element(curve.points, {}, &Point::spread);
  if (noisiest.spread() > noisy_spread) {
    findings.push_back(
        {"Noisy:",
         fmt::format("the {} on {} range over {} of their median.", count(noisiest.runs.size(), "run"),
                     curve.name_of(noisiest), percent(noisiest.spread())),
         Tone::warning});
  }
  std::vector<std::string> commits;
  for (const Point& point : curve.points) {
    for (const Run* run : point.runs) commits.push_back(run->provenance.commit);
  }
  if (std::ranges::adjacent_find(commits, std::not_equal_to{}) != commits.end()) {
    findings.push_back(
        {"Mixed builds:", "this curve has runs of commits " + some_of(commits, 4) + ".", Tone::warning});
  }
}

void add_slow_nodes(const std::vector<Run>& runs, Findings& findings) {
  std::map<std::string_view, std::vector<double>> excesses;
  for (const Run& run : runs) {
    if (run.outcome != Outcome::measured || run.compute_by_host.size() < 2) continue;
    std::vector<double> seconds;
    seconds.reserve(run.compute_by_host.size());
    for (const auto& [host, compute_seconds] : run.compute_by_host) seconds.push_back(compute_seconds);
    // The lower median, so that one of two nodes is held against the other.
    const auto typical = seconds.begin() + (seconds.size() - 1) / 2;
    std::ranges::nth_element(seconds, typical);
    for (const auto& [host, compute_seconds] : run.compute_by_host)
      excesses[host].push_back(compute_seconds / *typical - 1);
  }
  if (excesses.empty()) return;

  std::multimap<double, std::string, std::greater<>> slow;
  for (const auto& [host, values] : excesses) {
    const double excess = median_of(values);
    if (excess <= slow_node_excess) continue;
    slow.emplace(excess,
                 fmt::format("{} (by {}, in {})", host, percent(excess), count(values.size(), "run")));
  }
  if (slow.empty()) {
    findings.push_back({"No slow node:",
                        fmt::format("each of the {} computes within {} of its fellows' median, or faster.",
                                    count(excesses.size(), "node"), percent(slow_node_excess)),
                        Tone::good});
    return;
  }
  std::vector<std::string> names;
  names.reserve(slow.size());
  for (const auto& [excess, name] : slow) names.push_back(name);
  findings.push_back({slow.size() == 1 ? "Slow node:" : "Slow nodes:",
                      some_of(names, 8) +
                          " took longer to compute than the other nodes of the same runs. Every rank waits "
                          "for the slowest, which shows as communication; try sbatch --exclude.",
                      Tone::bad});
}

/// "2 failed, 1 oversubscribed".
template <class Kind>
std::string tally(const std::map<Kind, long>& counts) {
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [kind, amount] : counts) parts.push_back(fmt::format("{} {}", amount, name_of(kind)));
  return join(parts, ", ");
}

}  // namespace

Highlights highlights_of(const Curve& curve) {
  const Point &top = top_speed(curve), &baseline = curve.headline_baseline(), &largest = *curve.line().back();
  Highlights highlights{{number(top.median), "images/s on " + curve.size_of(top)}};
  if (largest.units > baseline.units) {
    const std::string span =
        fmt::format("on {}, against {}", curve.size_of(largest), curve.size_of(baseline));
    highlights.push_back({number(largest.speedup_over(baseline)) + "×", "speed-up " + span});
    highlights.push_back({percent(largest.efficiency_against(baseline)), "efficiency " + span});
  }
  if (const std::vector<const Point*> splits = node_splits(curve); !splits.empty()) {
    const Layout& best = splits.front()->layout;
    highlights.push_back(
        {fmt::format("{} × {}", best.ranks, best.threads), "ranks × threads, the best split of a node"});
  }
  return highlights;
}

Findings findings_of(const Curve& curve) {
  Findings findings{speed_finding(curve)};
  add_layout_finding(curve, findings);
  const Point* node = curve.node_baseline();
  const long largest = curve.points.back().units;
  if (node != nullptr) add_efficiency_finding(curve, *node, largest, findings);
  add_efficiency_finding(curve, curve.baseline(), node != nullptr ? node->units : largest, findings);
  add_doubts(curve, findings);
  return findings;
}

Findings findings_of(const Collection& collection) {
  Findings findings;
  add_slow_nodes(collection.runs, findings);
  std::map<Outcome, long> outcomes;
  for (const Run& run : collection.runs) ++outcomes[run.outcome];
  const bool any_measured = outcomes.erase(Outcome::measured) > 0;
  if (!outcomes.empty()) {
    findings.push_back(
        {any_measured ? "Runs left out:" : "No scaling figures:",
         tally(outcomes) +
             ". Only runs that completed on cores or GPUs of their own count towards efficiency.",
         Tone::warning});
  }
  if (!collection.skipped.empty()) {
    findings.push_back(
        {"Skipped:", count(collection.skipped.size(), "file") + " with no readable record.", Tone::warning});
  }
  return findings;
}

Finding finding_of(const Acceptance& acceptance) {
  std::map<Comparison::Verdict, long> verdicts;
  for (const Comparison& comparison : acceptance.comparisons) ++verdicts[comparison.verdict];
  const std::string text = fmt::format("{}, with a tolerance of {:g}% on each point's median.",
                                       tally(verdicts), 100 * acceptance.tolerance);
  if (acceptance.passed()) return {"No regression against the baseline:", text, Tone::good};
  return {"Regression against the baseline:", text, Tone::bad};
}

}  // namespace trainer::report
