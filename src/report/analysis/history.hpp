// Follows each point through time, and finds where its level changed.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "report/analysis/findings.hpp"
#include "report/analysis/measurements.hpp"

namespace trainer::report {

struct DatedMeasurement {
  double seconds = 0;  ///< These count from 1970.
  double value = 0;
  const Run* run = nullptr;
};

/// Consecutive runs of about the same speed.
struct Level {
  std::size_t first = 0, end = 0;
  double median = 0;
  /// These say how its first run's software and hosts differ from those of the run before.
  std::vector<std::string> changes;
};

struct History {
  PointKey point;
  std::vector<DatedMeasurement> runs;  ///< The oldest comes first.
  std::vector<Level> levels;
};

/// A new level begins with a run that, like the next one, departs from the current level's median by more
/// than `tolerance` and by more than the noise. Histories with a change come first. Runs without a date are
/// left out.
std::vector<History> make_histories(const Measurements& measurements, double tolerance);

Findings findings_of(const std::vector<History>& histories, double tolerance);

/// Returns text such as "2026-03-01 09:00".
std::string date_of(const DatedMeasurement& run);

}  // namespace trainer::report
