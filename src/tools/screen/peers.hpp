// The rules by which one rank is held to the ranks of like hardware.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tools/screen/rank_result.hpp"

namespace trainer::screen {

/// The ranks of one kind of hardware, in one run.
struct Peers {
  std::vector<double> speeds, early_speeds, late_speeds;
  double speed = 0, early_speed = 0, late_speed = 0;
  std::set<std::string> hosts;
  /// For each kind of kernels, this counts the ranks that gave a checksum in all of their repeats.
  std::map<std::string, std::map<std::uint64_t, int>> votes;
};

/// The key is the hardware's name. Run 0 is the first, and the others are the retests.
std::map<std::string, Peers> group_peers(const Results& results, std::size_t run);

std::optional<Fault> judge_bits(const RankResult& rank, const Peers& peers);
/// Noise makes some spans of time slow, but a slow rank is slow in three quarters of them.
std::optional<Fault> judge_speed(const std::vector<double>& speeds, double reference, const char* whose,
                                 double tolerance);
/// All processors slow down somewhat as they warm up, so only one that falls behind its peers is at fault.
std::optional<Fault> judge_trend(const std::vector<double>& speeds, const Peers& peers, double tolerance);

/// Divides the speed in the last quarter of the time by that in the first. Too few speeds give nothing.
std::optional<double> end_over_start(const std::vector<double>& speeds);

}  // namespace trainer::screen
