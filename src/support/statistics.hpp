#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

namespace trainer {

/// Interpolates between the two nearest values. There must be at least one, and `share` is from 0 to 1.
inline double quantile_of_sorted(const std::vector<double>& values, double share) {
  const double position = share * (values.size() - 1);
  const double below = std::floor(position);
  return std::lerp(values.at(below), values.at(std::ceil(position)), position - below);
}

inline double quantile_of(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return quantile_of_sorted(values, share);
}

inline double median_of(std::vector<double> values) { return quantile_of(std::move(values), 0.5); }

/// Takes the greater of the two middle values, so that the slower of two nodes is compared with the faster.
inline double upper_median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return values.at(values.size() / 2);
}

}  // namespace trainer
