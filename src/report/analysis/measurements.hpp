// Reduces the records of every command to the same thing: repeated measurements of a rate. Baselines,
// comparisons and histories are all made from these.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "report/analysis/curve.hpp"
#include "report/records/record_set.hpp"

namespace trainer::report {

/// Says what was measured, at any size.
struct BenchmarkKey {
  bool is_training() const {
    return key.workload.command == "train" || key.workload.command == "bench" || key.workload.command.empty();
  }
  std::string description() const;
  /// Lists all that keeps this from being the same work as `reference`, apart from its set.
  std::vector<std::string> differences_from(const BenchmarkKey& reference) const;
  auto operator<=>(const BenchmarkKey&) const = default;

  CurveKey key;
  std::string detail;  ///< This tells a benchmark's measurements apart, such as by the bytes of an allreduce.
  std::string unit;    ///< More is always better.
};

struct PointKey {
  auto operator<=>(const PointKey&) const = default;

  BenchmarkKey work;
  /// These are empty for a screen, whose medians do not depend on how many nodes it had.
  long compute_units = 0;
  RunLayout layout;
};

struct Measurement {
  double value = 0;
  const Run* run = nullptr;
  double own_tolerance = 0;  ///< A screen lets a sound node be this much slower.
};

using Measurements = std::map<PointKey, std::vector<Measurement>>;

/// Takes the measured runs only. The result points into `records`.
Measurements collect_measurements(const RecordSet& records);

double median_value(const std::vector<Measurement>& measurements);
Range range_of(const std::vector<Measurement>& measurements);

/// Returns the first of the candidates with the same unit that differs least from `work`, or null if there is
/// none.
const BenchmarkKey* closest_work(const BenchmarkKey& work, const std::vector<BenchmarkKey>& candidates);

/// Returns the different works, in order.
std::vector<BenchmarkKey> works_of(const Measurements& measurements);

}  // namespace trainer::report
