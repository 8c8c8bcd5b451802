#include "report/analysis/step_time_model.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <optional>
#include <vector>

#include "report/analysis/number_format.hpp"
#include "support/text.hpp"

namespace trainer::report {
namespace {

using Coefficients = StepTimeModel::Coefficients;
using Term = StepTimeModel::Term;

struct FitSample {
  double x;
  double seconds;
  double weight;
};

Coefficients terms_at(double x) { return {1 / x, 1, std::log2(x), 1 - 1 / x, x - 1}; }

double evaluate(const Coefficients& coefficients, double x) {
  const Coefficients terms = terms_at(x);
  return std::inner_product(terms.begin(), terms.end(), coefficients.begin(), 0.0);
}

/// Solves the normal equations by Gauss-Jordan elimination, which needs no pivoting here. Returns nothing if
/// a coefficient is negative.
std::optional<Coefficients> least_squares(const std::vector<FitSample>& samples,
                                          const std::vector<Term>& used) {
  const std::size_t n = used.size();
  std::vector rows(n, std::vector<double>(n + 1));
  for (const auto& [x, seconds, weight] : samples) {
    const Coefficients terms = terms_at(x);
    for (std::size_t i = 0; i < n; ++i) {
      for (std::size_t j = 0; j <= n; ++j) {
        rows[i][j] += weight * weight * terms[used[i]] * (j < n ? terms[used[j]] : seconds);
      }
    }
  }
  for (std::size_t pivot = 0; pivot < n; ++pivot) {
    if (rows[pivot][pivot] <= 0) return std::nullopt;
    for (std::size_t i = 0; i < n; ++i) {
      const double factor = i == pivot ? 0 : rows[i][pivot] / rows[pivot][pivot];
      for (std::size_t j = 0; j <= n; ++j) rows[i][j] -= factor * rows[pivot][j];
    }
  }
  Coefficients coefficients{};
  for (std::size_t i = 0; i < n; ++i) {
    coefficients[used[i]] = rows[i][n] / rows[i][i];
    if (coefficients[used[i]] < 0) return std::nullopt;
  }
  return coefficients;
}

/// Solves non-negative least squares by trying every subset of `candidates`. Few samples get few terms, and a
/// later subset must fit clearly better than an earlier one, so the steep terms at the end do not chase
/// noise.
Coefficients fit_terms(const std::vector<FitSample>& samples, const std::vector<Term>& candidates) {
  const int max_terms = std::max(2, static_cast<int>(samples.size()) - 1);
  const auto error_of = [&](const Coefficients& coefficients) {
    double sum = 0;
    for (const auto& [x, seconds, weight] : samples)
      sum += std::pow(weight * (evaluate(coefficients, x) - seconds), 2);
    return sum;
  };
  Coefficients best{};
  for (unsigned subset = 1; subset < 1U << candidates.size(); ++subset) {
    if (std::popcount(subset) > max_terms) continue;
    std::vector<Term> used;
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      if ((subset >> i & 1) != 0) used.push_back(candidates[i]);
    }
    const std::optional<Coefficients> found = least_squares(samples, used);
    if (found && error_of(*found) + 1e-12 < 0.8 * error_of(best)) best = *found;
  }
  return best;
}

std::string format_sum(const Coefficients& coefficients) {
  constexpr std::array factors{" / x", "", " · log₂ x", " · (1 − 1/x)", " · (x − 1)"};
  std::vector<std::string> terms;
  for (std::size_t i = 0; i < factors.size(); ++i) {
    if (coefficients[i] > 1e-9) terms.push_back(format_seconds(coefficients[i]) + factors[i]);
  }
  return terms.empty() ? "0" : join(terms, " + ");
}

}  // namespace

StepTimeModel::StepTimeModel(std::span<const Point* const> points, bool is_strong_scaling)
    : first_units_(points.front()->compute_units) {
  const bool has_phases =
      std::ranges::all_of(points, [](const Point* point) { return point->phases.has_value(); });
  std::vector<FitSample> computing, communicating;
  for (const Point* point : points) {
    const double x = point->compute_units / first_units_;
    const double step = point->step_seconds();
    // Without phases, all that a step loses against perfect scaling is put down to communication.
    double share = std::max(0.0, 1 - point->efficiency_against(*points.front()));
    if (has_phases) {
      const StepPhaseSeconds& phases = *point->phases;
      share = phases[communication] / std::accumulate(phases.begin(), phases.end(), 0.0);
    }
    computing.push_back({x, step * (1 - share), 1 / step});
    communicating.push_back({x, step * share, 1 / step});
  }
  compute_ = fit_terms(computing, is_strong_scaling ? std::vector{inverse, constant, linear}
                                                    : std::vector{constant, logarithmic, linear});
  communication_ = fit_terms(communicating, {constant, logarithmic, bandwidth, linear});
  for (const Point* point : points) {
    max_relative_error_ = std::max(max_relative_error_,
                                   std::abs(step_seconds(point->compute_units) / point->step_seconds() - 1));
  }
}

double StepTimeModel::step_seconds(double compute_units) const {
  return busy_seconds(compute_units) + evaluate(communication_, compute_units / first_units_);
}

double StepTimeModel::busy_seconds(double compute_units) const {
  return evaluate(compute_, compute_units / first_units_);
}

std::string StepTimeModel::formula() const {
  return "compute, with data wait and optimiser = " + format_sum(compute_) +
         "; communication = " + format_sum(communication_);
}

}  // namespace trainer::report
