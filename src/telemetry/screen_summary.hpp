// What `trainer screen` adds to a run record.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace trainer {

/// A node with several faults gets the latest of these that applies.
enum class NodeVerdict { ok, slow, wrong, hung };
constexpr auto names_of(NodeVerdict /*tag*/) { return std::array{"ok", "slow", "wrong", "hung"}; }

struct ScreenedNode {
  std::string host;
  std::string hardware;
  NodeVerdict verdict = NodeVerdict::ok;
  std::string reason;
  double images_per_second = 0;  ///< This is the sum of its ranks' medians.
  std::vector<double> images_per_second_over_time;
  /// These divide the speed of its slowest rank by the median rank's on like hardware.
  std::optional<double> against_peers, against_baseline;
  /// This divides its speed in the last quarter of the time by that in the first.
  std::optional<double> end_over_start;
  std::string checksum;
  std::optional<double> link_bytes_per_second;  ///< This is each way, with its best partner.
  std::optional<double> mean_watts;
};

struct ScreenSummary {
  std::vector<std::string> bad_hosts() const {
    std::vector<std::string> hosts;
    for (const ScreenedNode& node : nodes) {
      if (node.verdict != NodeVerdict::ok) hosts.push_back(node.host);
    }
    return hosts;
  }

  std::vector<ScreenedNode> nodes;
  /// These are the medians that a later screen may take for its baseline. The key is the hardware's name.
  std::map<std::string, double> images_per_second_per_rank;
  std::optional<double> link_bytes_per_second;
  /// These say what could not be checked, and what concerns all nodes.
  std::vector<std::string> notes;
};

}  // namespace trainer
