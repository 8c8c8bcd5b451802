// Finds the nodes that the records show to be slow or bad, so that none hides in a median.
#pragma once

#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "report/analysis/curve.hpp"

namespace trainer::report {

/// A node is slow when it takes this much longer than the median of the nodes that did the same work.
constexpr double slow_node_threshold = 0.10;

struct SlowNode {
  std::string host;
  double slowdown = 0;  ///< It takes this share longer, as the median over `runs`.
  std::set<const Run*> runs;
};

struct NodeComparison {
  std::size_t compared = 0;    ///< This many nodes had another to be compared with.
  std::vector<SlowNode> slow;  ///< The slowest comes first.
};

/// Compares a node with the others of its runs, and on one node with the hosts of the point's other repeats.
NodeComparison compare_nodes(std::span<const Curve> curves);

/// The medians of the repeats of a point on its slowest and its fastest set of hosts.
struct HostSpread {
  double slowdown() const { return fastest / slowest - 1; }

  double slowest = 0, fastest = 0;
  std::string slowest_hosts, fastest_hosts;
};

/// Returns nothing if all repeats ran on the same hosts.
std::optional<HostSpread> spread_among_hosts(const Point& point);

struct ScreenedHost {
  const ScreenedNode* node;
  const Run* run;
};

/// Returns each host's latest verdict, in order of name, so that a node that was mended and screened again is
/// ok.
std::vector<ScreenedHost> latest_verdicts(std::span<const Run> screen_runs);

}  // namespace trainer::report
