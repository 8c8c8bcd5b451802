#include "report/analysis/noise.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

namespace trainer::report {
namespace {

std::vector<double> deviations_of(const std::vector<Measurement>& repeats) {
  const double median = median_value(repeats);
  // Two values lie closer to their own middle than to the true one.
  const double correction = repeats.size() == 2 ? 1.5 : 1;
  std::vector<double> deviations;
  deviations.reserve(repeats.size());
  for (const Measurement& repeat : repeats)
    deviations.push_back(correction * std::abs(std::log(repeat.value / median)));
  // The median's own run says nothing of the spread.
  if (repeats.size() % 2 == 1) deviations.erase(std::ranges::min_element(deviations));
  return deviations;
}

}  // namespace

Noise::Noise(std::initializer_list<const Measurements*> sets) {
  std::map<PointKey, std::vector<double>> of_points;
  std::map<std::string, std::vector<double>> of_units;
  for (const Measurements* set : sets) {
    for (const auto& [point, repeats] : *set) {
      for (const double deviation : deviations_of(repeats)) {
        of_points[point].push_back(deviation);
        of_units[point.work.unit].push_back(deviation);
      }
    }
  }
  for (const auto& [point, deviations] : of_points) by_point_[point] = median_of(deviations);
  for (const auto& [unit, deviations] : of_units) by_unit_[unit] = median_of(deviations);
}

std::optional<double> Noise::largest_drop(const PointKey& point, std::size_t before, std::size_t now) const {
  if (!by_unit_.contains(point.work.unit)) return std::nullopt;
  // A point's few repeats may agree by luck, so it counts as no steadier than the others.
  const double deviation =
      std::max(by_unit_.at(point.work.unit), by_point_.contains(point) ? by_point_.at(point) : 0);
  // The median of n normal values has a standard error of about 1.7 such deviations over the root of n.
  const double standard_error = 1.7 * deviation * std::sqrt(1.0 / before + 1.0 / now);
  // Every further point is a further chance of a false alarm: one gets 2 standard errors, and 20 get 3.
  return 1 - std::exp(-standard_error * (2 + std::log(by_point_.size()) / 3));
}

}  // namespace trainer::report
