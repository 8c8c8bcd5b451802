#include "report/analysis/findings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "report/analysis/number_format.hpp"
#include "report/analysis/slow_nodes.hpp"
#include "support/text.hpp"

namespace trainer::report {
namespace {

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
    if (top.is_superlinear_against(baseline)) text += ", which is suspect";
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

Finding question_efficiency(const Curve& curve, const Point& point, const Point& baseline) {
  std::string text = fmt::format("{} at {}, against {}. ", format_percent(point.efficiency_against(baseline)),
                                 curve.describe_size(point), curve.describe_size(baseline));
  std::vector<std::string> hosts;
  for (const Run* run : baseline.runs) hosts.insert(hosts.end(), run->hosts.begin(), run->hosts.end());
  const auto compute_cost = [](const Point& of) {
    return (*of.phases)[compute] * of.compute_units / of.global_batch;
  };
  if (point.min / point.compute_units <= baseline.max / baseline.compute_units) {
    text += "Their repeats overlap, so it may be noise. ";
  } else if (point.phases && baseline.phases && !hosts.empty() && (*point.phases)[compute] > 1e-9 &&
             compute_cost(baseline) > compute_cost(point)) {
    text +=
        fmt::format("The baseline ran on {}, and computed {} longer for an image. ", join_distinct(hosts, 4),
                    format_percent(compute_cost(baseline) / compute_cost(point) - 1));
  }
  text += curve.key.is_strong_scaling ? "Smaller batches may fit the caches better, but a" : "A";
  return {
      "Efficiency over 100% is suspect:",
      text +
          " slow node or a poor layout under the baseline inflates every efficiency; run trainer screen, and "
          "repeat the baseline on other nodes.",
      Tone::warning};
}

/// Follows the line from `baseline` up to `max_units`.
void add_efficiency_finding(const Curve& curve, const Point& baseline, long max_units, Findings& findings) {
  std::vector<const Point*> line = curve.fastest_points();
  std::erase_if(line, [&](const Point* point) {
    return point->compute_units <= baseline.compute_units || point->compute_units > max_units;
  });
  if (line.empty()) return;
  const Point& best = **std::ranges::max_element(
      line, {}, [&](const Point* point) { return point->efficiency_against(baseline); });
  const bool is_suspect = best.is_superlinear_against(baseline);
  if (is_suspect) findings.push_back(question_efficiency(curve, best, baseline));
  const auto too_low = [&](const Point* point) { return point->is_inefficient_against(baseline); };
  const auto describe_efficiency = [&](const Point* point) {
    return format_percent(point->efficiency_against(baseline), 1) + " at " + curve.describe_size(*point);
  };
  const std::string against = "Against " + curve.describe_size(baseline) + ", efficiency ";
  const auto drop = std::ranges::find_if(line, too_low);
  if (drop == line.end()) {
    findings.push_back(
        {fmt::format("{}stays at {} or more up to {}:", against, format_percent(efficiency_threshold),
                     curve.describe_size(*line.back())),
         fmt::format("it is {} there.", format_percent(line.back()->efficiency_against(baseline), 1)),
         is_suspect ? Tone::muted : Tone::good});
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
    for (const Run* run : point.runs) commits.push_back(run->record.provenance.commit);
  }
  if (std::ranges::adjacent_find(commits, std::not_equal_to{}) != commits.end()) {
    findings.push_back({"Mixed builds:", "this curve has runs of commits " + join_distinct(commits, 4) + ".",
                        Tone::warning});
  }
}

/// Runs of different hardware never share a curve, but one run may span both, and partitions may differ in
/// other ways.
void add_mixture_warning(const Curve& curve, Findings& findings) {
  std::set<std::string> partitions;
  long mixed_runs = 0;
  for (const Point& point : curve.points) {
    for (const Run* run : point.runs) {
      partitions.insert(run->record.provenance.from_slurm("partition"));
      if (run->record.layout.node_kinds.size() > 1) ++mixed_runs;
    }
  }
  partitions.erase("");
  if (partitions.size() > 1) {
    findings.push_back({"Mixed partitions:",
                        "this curve has runs of the partitions " +
                            join_distinct({partitions.begin(), partitions.end()}, 4) + ".",
                        Tone::warning});
  }
  if (mixed_runs == 0) return;
  findings.push_back({"Mixed hardware:",
                      format_count(mixed_runs, "run") + " had unlike nodes (" +
                          describe_hardware(curve.key.workload) +
                          "), of which the slowest set the pace; try sbatch --constraint.",
                      Tone::warning});
}

void add_pooling_finding(const Curve& curve, Findings& findings) {
  std::optional<HostSpread> widest;
  const Point* where = nullptr;
  for (const Point& point : curve.points) {
    const std::optional<HostSpread> spread = spread_among_hosts(point);
    if (!spread || (widest && spread->slowdown() <= widest->slowdown())) continue;
    widest = spread;
    where = &point;
  }
  if (!widest) return;
  findings.push_back(
      {"Pooled hosts:",
       fmt::format("some repeats ran on different nodes. They differ most on {}, with {} images/s on {} and "
                   "{} on {}.",
                   curve.describe_point(*where), format_number(widest->slowest), widest->slowest_hosts,
                   format_number(widest->fastest), widest->fastest_hosts),
       widest->slowdown() > slow_node_threshold ? Tone::warning : Tone::muted});
}

void add_peak_and_score(const Curve& curve, Findings& findings) {
  const Point& top = fastest_point(curve);
  if (top.share_of_peak) {
    findings.push_back(
        {"Share of peak:", fmt::format("{} on {} ({} peak, counting the arithmetic of direct convolutions).",
                                       format_percent(top.share_of_peak->share), curve.describe_size(top),
                                       top.share_of_peak->source)});
  }
  if (const std::optional<double> seconds = curve.jupiter_seconds(top)) {
    findings.push_back(
        {"JUPITER's score:", fmt::format("{} s on {}, which is 90 epochs of ImageNet-1k at this speed.",
                                         format_number(*seconds), curve.describe_size(top))});
  }
}

void add_energy_finding(const Curve& curve, Findings& findings) {
  const std::vector<const Point*> points = points_with_energy(curve);
  if (points.empty()) return;
  const auto joules = [](const Point* point) { return *point->energy->joules_per_image; };
  const Point &least = **std::ranges::min_element(points, {}, joules),
              &top = **std::ranges::max_element(points, {}, &Point::median);
  std::string text = fmt::format("{} J an image and {} W on {}", format_number(joules(&least)),
                                 format_number(least.energy->mean_watts), curve.describe_point(least));
  if (&top != &least)
    text += fmt::format(", while {} takes {} J", curve.describe_point(top), format_number(joules(&top)));
  text += fmt::format(". The source is {}, which covers {}, with any part that the run left idle.",
                      least.energy->source, least.energy->covers);
  if (points.size() < curve.points.size())
    text += fmt::format(" Only {} of the {} layouts have it.", points.size(), curve.points.size());
  findings.push_back({points.size() > 1 ? "Least energy:" : "Energy:", text});
}

}  // namespace

std::vector<const Point*> points_with_energy(const Curve& curve) {
  std::vector<const Point*> points;
  for (const Point& point : curve.points) {
    if (point.energy) points.push_back(&point);
  }
  const std::string covers = points.empty() ? "" : points.back()->energy->covers;
  std::erase_if(points, [&](const Point* point) { return point->energy->covers != covers; });
  return points;
}

Highlights highlights_of(const Curve& curve) {
  const Point &top = fastest_point(curve), &baseline = curve.main_baseline(),
              &largest = *curve.fastest_points().back();
  Highlights highlights{{format_number(top.median), "images/s on " + curve.describe_size(top)}};
  if (largest.compute_units > baseline.compute_units) {
    const std::string span =
        fmt::format("on {}, against {}", curve.describe_size(largest), curve.describe_size(baseline));
    highlights.push_back({format_number(largest.speedup_over(baseline)) + "×", "speed-up " + span});
    highlights.push_back(
        {format_percent(largest.efficiency_against(baseline)),
         "efficiency " + span + (largest.is_superlinear_against(baseline) ? "; over 100% is suspect" : "")});
  }
  if (const std::vector<const Point*> splits = node_splits(curve); !splits.empty()) {
    const RunLayout& best = splits.front()->layout;
    highlights.push_back(
        {fmt::format("{} × {}", best.ranks, best.threads), "ranks × threads, the best split of a node"});
  }
  return highlights;
}

Findings findings_of_single_point(const Curve& curve) {
  const Point& point = curve.points.front();
  Findings findings{{"Throughput:", fmt::format("{} images/s on {}.", format_number(point.median),
                                                curve.describe_point(point))}};
  add_energy_finding(curve, findings);
  add_peak_and_score(curve, findings);
  return findings;
}

Findings findings_of(const Curve& curve) {
  Findings findings{speed_finding(curve)};
  add_layout_finding(curve, findings);
  const Point* node = curve.node_baseline();
  const long largest = curve.points.back().compute_units;
  if (node != nullptr) add_efficiency_finding(curve, *node, largest, findings);
  add_efficiency_finding(curve, curve.baseline(), node != nullptr ? node->compute_units : largest, findings);
  add_reliability_warnings(curve, findings);
  add_pooling_finding(curve, findings);
  add_mixture_warning(curve, findings);
  add_energy_finding(curve, findings);
  add_peak_and_score(curve, findings);
  return findings;
}

}  // namespace trainer::report
