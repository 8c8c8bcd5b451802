#pragma once

#include <map>
#include <optional>
#include <string>

#include "config/config.hpp"

namespace trainer::screen {

/// The medians of an earlier screen.
struct Baseline {
  std::map<std::string, double> images_per_second_per_rank;  ///< The key is the hardware's name.
  std::optional<double> link_bytes_per_second;
};

/// What a node is held to.
struct Criteria {
  double tolerance = 0;
  double link_tolerance = 0;
  std::optional<Baseline> baseline;
};

/// Returns the little of the record at --baseline that parse_baseline() needs. Throws InputError unless that
/// is a finished screen of the same work.
std::string read_baseline(const Config& config);
Baseline parse_baseline(const std::string& text);

}  // namespace trainer::screen
