#pragma once

#include <vector>

#include "backend/cpu/layers/flat_buffers.hpp"
#include "backend/cpu/stream/fused_input.hpp"
#include "backend/cpu/stream/partial_sums.hpp"
#include "backend/plan.hpp"

namespace trainer::cpu {

/// One layer's batch norm, reduced to factors for each channel. It touches no tensor: a FusedOutput takes its
/// sums, and a FusedInput applies its factors. Below, `result` is the convolution's result, and `g` is the
/// output's gradient after it has passed back through the ReLU.
class BatchNorm {
 public:
  /// `layer` and `group` must outlive this object. `group` is null unless ranks share their statistics.
  BatchNorm(const ConvLayer& layer, long batch, NormGroup* group);

  /// Adds to the sums that the next use_batch_statistics() or backward() consumes. The first needs the sums
  /// of the result and of its square; the second needs those of g and of g * standardized(result).
  void add_sums(PartialSums& partial_sums) { partial_sums.reduce_into(sums_); }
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

 private:
  void set_channel(long channel, double mean, double variance, FlatBuffers buffers);

  const ConvLayer& layer_;
  NormGroup* group_;
  long channels_;
  double pixels_;  // The pixel count of the whole group.
  std::vector<double> sums_;
  // Each of these has a factor for every padded channel.
  std::vector<float> folded_scale_, folded_shift_;              // Factors of normalized().
  std::vector<float> inverse_deviation_, standardizing_shift_;  // Factors of standardized().
  std::vector<float> intercept_, slope_, slope_shift_;          // Factors of result_gradient().
};

}  // namespace trainer::cpu
