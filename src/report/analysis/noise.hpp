// Tells how far apart two medians of a point may lie by chance.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "report/analysis/measurements.hpp"

namespace trainer::report {

class Noise {
 public:
  /// Learns from the repeats of each point within each of the sets.
  explicit Noise(std::initializer_list<const Measurements*> sets);

  /// Returns the share by which chance may put the median of `now` runs of the point below that of `before`
  /// runs. Returns nothing if no point of its unit was repeated.
  std::optional<double> largest_drop(const PointKey& point, std::size_t before, std::size_t now) const;

 private:
  // These are the median distances of the repeats' logarithms from their medians, which one odd run does not
  // move.
  std::map<PointKey, double> by_point_;
  std::map<std::string, double> by_unit_;
};

}  // namespace trainer::report
