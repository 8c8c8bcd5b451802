#pragma once

#include <array>
#include <span>
#include <string>

#include "report/analysis/curve.hpp"

namespace trainer::report {

/// Models the seconds of a step as compute plus communication, each a sum of a few terms in x, the size of
/// the machine as a multiple of the smallest point's. No coefficient is negative, so noise cannot make a step
/// vanish at scale.
class StepTimeModel {
 public:
  enum Term : std::size_t {
    inverse,      ///< 1/x models work that strong scaling divides.
    constant,     ///< 1 models work that is the same at every size.
    logarithmic,  ///< log2 x models the latency of a tree allreduce.
    bandwidth,    ///< 1 - 1/x models the bytes that an allreduce moves.
    linear,       ///< x - 1 models a ring's latency, or a queue at the file system.
    term_count
  };
  using Coefficients = std::array<double, term_count>;

  /// Fits by least squares on the relative error. `points` must be of different sizes, smallest first.
  StepTimeModel(std::span<const Point* const> points, bool is_strong_scaling);

  double step_seconds(double compute_units) const;
  /// Returns a step's seconds without the exposed communication.
  double busy_seconds(double compute_units) const;
  /// Only the fitted points count towards this error.
  double max_relative_error() const { return max_relative_error_; }
  /// Returns both sums with their coefficients, as the report prints them.
  std::string formula() const;

 private:
  double first_units_;
  Coefficients compute_{};
  Coefficients communication_{};
  double max_relative_error_ = 0;
};

}  // namespace trainer::report
