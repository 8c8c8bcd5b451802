#include "commands/screen/table.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

namespace trainer::screen {
namespace {

constexpr std::size_t most_nodes_in_full = 64;
constexpr std::size_t slowest_sound_nodes = 10;

constexpr std::size_t column_count = 9;
using Row = std::array<std::string, column_count>;

std::vector<const ScreenedNode*> nodes_to_list(const std::vector<ScreenedNode>& all) {
  std::vector<const ScreenedNode*> nodes;
  nodes.reserve(all.size());
  for (const ScreenedNode& node : all) nodes.push_back(&node);
  if (nodes.size() <= most_nodes_in_full) return nodes;
  const auto is_sound = [](const ScreenedNode* node) { return node->verdict == NodeVerdict::ok; };
  std::ranges::stable_sort(nodes, {}, [&](const ScreenedNode* node) {
    return std::pair(is_sound(node), node->against_peers.value_or(1));
  });
  const std::size_t bad = nodes.size() - std::ranges::count_if(nodes, is_sound);
  nodes.resize(std::min(nodes.size(), bad + slowest_sound_nodes));
  return nodes;
}

Row row_of(const ScreenedNode& node) {
  const auto percent = [](std::optional<double> share) {
    return share ? fmt::format("{:.0f}%", 100 * *share) : "";
  };
  return {node.host,
          node.images_per_second > 0 ? fmt::format("{:.1f}", node.images_per_second) : "",
          percent(node.against_peers),
          percent(node.against_baseline),
          percent(node.end_over_start),
          node.checksum,
          node.link_bytes_per_second ? fmt::format("{:.3g}", *node.link_bytes_per_second / 1e9) : "",
          node.mean_watts ? fmt::format("{:.0f}", *node.mean_watts) : "",
          name_of(node.verdict)};
}

/// Leaves out the columns that no row below the first fills.
std::string align(const std::vector<Row>& rows) {
  std::array<std::size_t, column_count> widths{};
  for (std::size_t column = 0; column < column_count; ++column) {
    if (std::all_of(rows.begin() + 1, rows.end(), [&](const Row& row) { return row[column].empty(); }))
      continue;
    for (const Row& row : rows) widths[column] = std::max(widths[column], row[column].size());
  }
  std::string text;
  for (const Row& row : rows) {
    text += fmt::format("{:{}}", row.front(), widths.front());
    for (std::size_t column = 1; column + 1 < column_count; ++column) {
      if (widths[column] > 0) text += fmt::format("  {:>{}}", row[column], widths[column]);
    }
    text += "  " + row.back() + "\n";
  }
  return text;
}

}  // namespace

std::string format_screen(const ScreenSummary& summary) {
  std::vector<Row> rows{
      {"host", "img/s", "of peers", "of baseline", "end/start", "checksum", "link GB/s", "watts", "verdict"}};
  for (const ScreenedNode* node : nodes_to_list(summary.nodes)) rows.push_back(row_of(*node));
  std::string text = "\n" + align(rows);
  if (const std::size_t unlisted = summary.nodes.size() + 1 - rows.size(); unlisted > 0)
    text += fmt::format("The record has the other {} nodes, which are all ok and faster.\n", unlisted);
  text += "\n";
  for (const std::string& note : summary.notes) text += "Note: " + note + ".\n";
  for (const ScreenedNode& node : summary.nodes) {
    if (node.verdict != NodeVerdict::ok)
      text += fmt::format("{} is {}: {}.\n", node.host, name_of(node.verdict), node.reason);
  }
  return text + fmt::format("{} of {} node(s) are ok.", summary.nodes.size() - summary.bad_hosts().size(),
                            summary.nodes.size());
}

}  // namespace trainer::screen
