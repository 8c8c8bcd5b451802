#pragma once

#include <vector>

#include "backend/cpu/layers/flat_buffers.hpp"
#include "backend/cpu/stream/fused_input.hpp"
#include "backend/cpu/stream/partial_sums.hpp"
#include "backend/plan.hpp"

namespace trainer::cpu {

/// One layer's batch norm, reduced to factors for each channel. It touches no tensor: a Sink takes its
/// sums, and a FusedInput applies its factors. Below, `result` is the convolution's result, and `g` is the
/// output's gradient after it has passed back through the ReLU.
class BatchNorm {
 public:
  /// The result's gradient is scale * g + slope * (result - center) + intercept.
  struct GradientFactors {
    double scale = 0;
    double slope = 0;
    double intercept = 0;
  };

  /// `layer` and `group` must outlive this object. `group` is null unless ranks share their statistics.
  BatchNorm(const ConvLayer& layer, long batch, NormGroup* group);

  /// Adds to the sums that the next use_batch_statistics() or backward() consumes. The first needs the sums
  /// of the result and of its square; the second needs those of g and of g * standardized(result).
  void add_sums(PartialSums& partial_sums) { partial_sums.reduce_into(sums_); }
  void add_result_sums(long channel, double values, double squares) {
    sums_[channel] += values;
    sums_[channels_ + channel] += squares;
  }
  /// Adds the sums of g from a later layer that has the same g, and has been through backward().
  void add_gradient_sums(const BatchNorm& later);
  /// Adds a sum of g * (result - center). The sum of g must be complete.
  void add_product_sum(long channel, double sum, double center) {
    sums_[channels_ + channel] +=
        inverse_deviation_[channel] * (sum + sums_[channel] * (center - means_[channel]));
  }

  void use_batch_statistics(FlatBuffers buffers, bool accumulate);
  void use_running_statistics(FlatBuffers buffers);
  /// Computes the gradients of the scale and the shift, and the factors of result_gradient().
  void backward(FlatBuffers buffers, bool accumulate);

  AffineTensor normalized(const Tensor& result) const {
    return {result, folded_scale_.data(), folded_shift_.data()};
  }
  /// Scales the result to a mean of zero and a variance of one, without the learned scale and shift.
  AffineTensor standardized(const Tensor& result) const {
    return {result, inverse_deviation_.data(), standardizing_shift_.data()};
  }
  FusedInput result_gradient(const Tensor& g, const Tensor& result) const {
    return FusedInput(
        {{g, folded_scale_.data(), intercept_.data()}, {result, slope_.data(), slope_shift_.data()}});
  }

  float folded_scale(long channel) const { return folded_scale_[channel]; }
  /// Returns this rank's own sum of g in the last backward().
  double gradient_sum(long channel) const { return gradient_sums_[channel]; }
  GradientFactors result_gradient_factors(long channel, double center) const {
    return {folded_scale_[channel], slope_[channel],
            intercept_[channel] + slope_[channel] * (center - means_[channel])};
  }

 private:
  void set_channel(long channel, double mean, double variance, FlatBuffers buffers);

  const ConvLayer& layer_;
  NormGroup* group_;
  long channels_;
  double pixels_;  // The pixel count of the whole group.
  std::vector<double> sums_, means_, gradient_sums_;
  // Each of these has a factor for every padded channel.
  std::vector<float> folded_scale_, folded_shift_;              // Factors of normalized().
  std::vector<float> inverse_deviation_, standardizing_shift_;  // Factors of standardized().
  std::vector<float> intercept_, slope_, slope_shift_;          // Factors of result_gradient().
};

}  // namespace trainer::cpu
