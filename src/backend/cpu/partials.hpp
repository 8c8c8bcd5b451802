#pragma once

#include <atomic>
#include <span>

#include "backend/cpu/workers.hpp"

namespace trainer::cpu {

/// Two sums for each channel, which the parts of one operation add up apart. Only one exists at a time.
class Partials {
 public:
  /// Operations reserve for the Sink that they will be given.
  static void reserve(Workers& workers, long parts, long channels);

  Partials(const Workers& workers, long channels) : workers_(workers), channels_(channels) {}

  /// The first sum of each channel, and then the second.
  double* of(long part);

  /// Adds the parts in order, to the first and second half of `totals`.
  void collect(std::span<double> totals);

 private:
  const Workers& workers_;
  long channels_;  // padded
  std::atomic<long> parts_ = 0;
};

}  // namespace trainer::cpu
