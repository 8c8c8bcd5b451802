#include "tools/screen/peers.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "support/statistics.hpp"

namespace trainer::screen {
namespace {

/// A trend needs at least two speeds in each quarter of the run.
constexpr std::size_t fewest_speeds_for_a_trend = 8;

bool has_trend(const std::vector<double>& speeds) { return speeds.size() >= fewest_speeds_for_a_trend; }
std::vector<double> first_quarter(const std::vector<double>& speeds) {
  return {speeds.begin(), speeds.begin() + speeds.size() / 4};
}
std::vector<double> last_quarter(const std::vector<double>& speeds) {
  return {speeds.end() - speeds.size() / 4, speeds.end()};
}

const std::vector<double>& speeds_of(const RankResult& rank, std::size_t run) {
  return run == 0 ? rank.images_per_second : rank.retests.at(run - 1);
}

}  // namespace

std::map<std::string, Peers> group_peers(const Results& results, std::size_t run) {
  std::map<std::string, Peers> groups;
  for (const Node& node : results.nodes) {
    for (const int rank : node.ranks) {
      const std::optional<RankResult>& result = results.ranks[rank];
      if (!result || !result->error.empty() || result->retests.size() < run) continue;
      Peers& peers = groups[result->hardware];
      const std::vector<double>& speeds = speeds_of(*result, run);
      peers.hosts.insert(node.host);
      peers.speeds.push_back(median_of(speeds));
      if (result->checksums.size() == 1) ++peers.votes[result->kernels][result->checksums.front()];
      if (!has_trend(speeds)) continue;
      peers.early_speeds.push_back(median_of(first_quarter(speeds)));
      peers.late_speeds.push_back(median_of(last_quarter(speeds)));
    }
  }
  for (auto& [hardware, peers] : groups) {
    peers.speed = upper_median_of(peers.speeds);
    if (peers.late_speeds.empty()) continue;
    peers.early_speed = upper_median_of(peers.early_speeds);
    peers.late_speed = upper_median_of(peers.late_speeds);
  }
  return groups;
}

std::optional<Fault> judge_bits(const RankResult& rank, const Peers& peers) {
  if (rank.checksums.size() > 1) {
    return Fault{NodeVerdict::wrong,
                 fmt::format("is flaky: {} repeats of the same steps gave different weights", rank.repeats)};
  }
  const std::map<std::uint64_t, int>& votes = peers.votes.at(rank.kernels);
  int rival_votes = 0;
  for (const auto& [checksum, count] : votes) {
    if (checksum != rank.checksums.front()) rival_votes = std::max(rival_votes, count);
  }
  const int own_votes = votes.at(rank.checksums.front());
  if (own_votes > rival_votes) return std::nullopt;
  return Fault{
      NodeVerdict::wrong,
      fmt::format("computes other weights than {} of its peers, the same in all {} repeats{}", rival_votes,
                  rank.repeats, own_votes == rival_votes ? ", and no majority says which are right" : "")};
}

std::optional<Fault> judge_speed(const std::vector<double>& speeds, double reference, const char* whose,
                                 double tolerance) {
  if (quantile_of(speeds, 0.75) >= (1 - tolerance) * reference) return std::nullopt;
  return Fault{NodeVerdict::slow,
               fmt::format("computes at {:.0f}% of {} speed", 100 * median_of(speeds) / reference, whose)};
}

std::optional<Fault> judge_trend(const std::vector<double>& speeds, const Peers& peers, double tolerance) {
  if (!has_trend(speeds)) return std::nullopt;
  const double early = median_of(first_quarter(speeds));
  if (std::ranges::max(last_quarter(speeds)) >= (1 - tolerance) * std::min(early, peers.late_speed))
    return std::nullopt;
  return Fault{NodeVerdict::slow, fmt::format("throttles, and ends at {:.0f}% of its first speed",
                                              100 * median_of(last_quarter(speeds)) / early)};
}

std::optional<double> end_over_start(const std::vector<double>& speeds) {
  if (!has_trend(speeds)) return std::nullopt;
  return median_of(last_quarter(speeds)) / median_of(first_quarter(speeds));
}

}  // namespace trainer::screen
