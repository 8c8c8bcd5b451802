#include "report/analysis/slow_nodes.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "support/text.hpp"

namespace trainer::report {
namespace {

/// Holds, for each host, how much longer than its fellows it took in each run.
using Slowdowns = std::map<std::string_view, std::map<const Run*, double>>;

std::map<std::vector<std::string>, double> median_speed_by_hosts(const Point& point) {
  std::map<std::vector<std::string>, std::vector<double>> speeds;
  for (const Run* run : point.runs) {
    if (!run->hosts.empty()) speeds[run->hosts].push_back(*run->images_per_second);
  }
  std::map<std::vector<std::string>, double> medians;
  for (const auto& [hosts, values] : speeds) medians[hosts] = median_of(values);
  return medians;
}

void compare_within_run(const Run& run, Slowdowns& slowdowns) {
  if (run.compute_by_host.size() < 2) return;
  std::vector<double> speeds;
  speeds.reserve(run.compute_by_host.size());
  for (const auto& [host, seconds] : run.compute_by_host) speeds.push_back(1 / seconds);
  const double typical = upper_median_of(speeds);
  for (const auto& [host, seconds] : run.compute_by_host) slowdowns[host][&run] = seconds * typical - 1;
}

void compare_repeats(const Point& point, Slowdowns& slowdowns) {
  std::vector<double> speeds;
  for (const auto& [hosts, speed] : median_speed_by_hosts(point)) speeds.push_back(speed);
  if (speeds.size() < 2) return;
  const double typical = upper_median_of(speeds);
  for (const Run* run : point.runs) {
    if (run->hosts.size() == 1) slowdowns[run->hosts.front()][run] = typical / *run->images_per_second - 1;
  }
}

/// Keeps each host whose median is over the threshold, unless it is already known to be slower than that.
void keep_slow(const Slowdowns& slowdowns, std::map<std::string_view, SlowNode>& slow) {
  for (const auto& [host, by_run] : slowdowns) {
    SlowNode node{std::string(host)};
    std::vector<double> values;
    for (const auto& [run, slowdown] : by_run) {
      node.runs.insert(run);
      values.push_back(slowdown);
    }
    node.slowdown = median_of(values);
    if (node.slowdown <= slow_node_threshold) continue;
    SlowNode& known = slow[host];
    if (node.slowdown > known.slowdown) std::swap(node, known);
    known.runs.merge(node.runs);
  }
}

}  // namespace

NodeComparison compare_nodes(std::span<const Curve> curves) {
  Slowdowns within_runs, among_repeats;
  for (const Curve& curve : curves) {
    for (const Point& point : curve.points) {
      for (const Run* run : point.runs) compare_within_run(*run, within_runs);
      if (point.layout.nodes == 1) compare_repeats(point, among_repeats);
    }
  }
  std::map<std::string_view, SlowNode> slow;
  keep_slow(within_runs, slow);
  keep_slow(among_repeats, slow);
  within_runs.merge(among_repeats);

  NodeComparison comparison{within_runs.size()};
  for (auto& [host, node] : slow) comparison.slow.push_back(std::move(node));
  std::ranges::stable_sort(comparison.slow, std::greater{}, &SlowNode::slowdown);
  return comparison;
}

std::optional<HostSpread> spread_among_hosts(const Point& point) {
  const auto medians = median_speed_by_hosts(point);
  if (medians.size() < 2) return std::nullopt;
  const auto [slowest, fastest] =
      std::ranges::minmax_element(medians, {}, [](const auto& entry) { return entry.second; });
  return HostSpread{slowest->second, fastest->second, join_distinct(slowest->first, 4),
                    join_distinct(fastest->first, 4)};
}

std::vector<ScreenedHost> latest_verdicts(std::span<const Run> screen_runs) {
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, ScreenedHost> latest;
  for (const Run& run : screen_runs) {
    if (run.outcome != RunOutcome::measured) continue;
    for (const ScreenedNode& node : run.record.nodes) {
      ScreenedHost& known = latest[{run.workload.set, run.workload.cluster, node.host}];
      if (known.run == nullptr || run.record.started_at >= known.run->record.started_at)
        known = {&node, &run};
    }
  }
  std::vector<ScreenedHost> hosts;
  hosts.reserve(latest.size());
  for (const auto& [name, host] : latest) hosts.push_back(host);
  return hosts;
}

}  // namespace trainer::report
