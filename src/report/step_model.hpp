#pragma once

#include <array>
#include <span>
#include <string>

#include "report/curve.hpp"

namespace trainer::report {

/// The seconds of a step as compute plus communication, each a sum of a few terms in x, the size of the
/// machine as a multiple of the smallest point's. No coefficient is negative, so noise cannot make a step
/// vanish at scale.
class StepModel {
 public:
  enum Term : std::size_t {
    shared,     ///< 1/x: work that strong scaling divides.
    fixed,      ///< 1
    tree,       ///< log2 x: an allreduce's latency.
    bandwidth,  ///< 1 - 1/x: the bytes that an allreduce moves.
    linear,     ///< x - 1: a ring's latency, or a queue at the file system.
    term_count
  };
  using Coefficients = std::array<double, term_count>;

  /// Least squares on relative error. `points` are of different sizes, smallest first.
  StepModel(std::span<const Point* const> points, bool strong);

  double step_seconds(double units) const;
  /// Without the exposed communication.
  double busy_seconds(double units) const;
  /// The largest relative error at a fitted point.
  double misfit() const { return misfit_; }
  /// Both sums, with their coefficients, for a reader.
  std::string formula() const;

 private:
  double first_units_;
  Coefficients compute_{};
  Coefficients communication_{};
  double misfit_ = 0;
};

}  // namespace trainer::report
