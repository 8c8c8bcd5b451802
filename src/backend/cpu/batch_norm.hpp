#pragma once

#include <vector>

#include "backend/backend.hpp"
#include "backend/cpu/blend.hpp"
#include "backend/cpu/flat.hpp"
#include "backend/cpu/partials.hpp"

namespace trainer::cpu {

/// One layer's batch norm, as factors for each channel. It touches no tensor: a Store takes its sums, and a
/// Blend applies its factors. `raw` is the convolution's result, and g the gradient behind the ReLU.
class BatchNorm {
 public:
  /// `layer` and `group`, which may be null, must outlive it.
  BatchNorm(const ConvLayer& layer, long batch, NormGroup* group);

  /// Adds to the sums that the next of these calls uses up: of raw and its square, or of g and g *
  /// centered(raw).
  void collect(Partials& partials) { partials.collect(sums_); }
  void use_batch_statistics(Flat flat, bool accumulate);
  void use_running_statistics(Flat flat);
  /// Finds the gradients of the scale and the shift, and the factors of raw_gradient().
  void backward(Flat flat, bool accumulate);

  Term normalized(const Tensor& raw) const { return {raw, gain_.data(), shift_.data()}; }
  /// Has a mean of zero and a variance of one.
  Term centered(const Tensor& raw) const { return {raw, inverse_deviation_.data(), centering_.data()}; }
  Blend raw_gradient(const Tensor& g, const Tensor& raw) const {
    return Blend({{g, gain_.data(), intercept_.data()}, {raw, slope_.data(), slope_centering_.data()}});
  }

 private:
  void set_channel(long channel, double mean, double variance, Flat flat);

  const ConvLayer& layer_;
  NormGroup* group_;
  long channels_;
  double pixels_;  // of the whole group
  std::vector<double> sums_;
  // Padded.
  std::vector<float> gain_, shift_, inverse_deviation_, centering_, intercept_, slope_, slope_centering_;
};

}  // namespace trainer::cpu
