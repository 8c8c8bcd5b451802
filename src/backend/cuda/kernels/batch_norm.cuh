// Batch norm is fused with its residual and ReLU in both directions. Memory bandwidth is the limit, so each
// direction has only two launches: one for sums by channel, and one to apply the coefficients that they give.
//
// Sums go from the last row to the first and the second pass goes back, so each starts on what the kernel
// before it left in the L2 cache.
//
// In a NormGroup the ranks add up their sums after the first launch, and a small kernel makes the
// coefficients.
#pragma once

#include <cmath>
#include <type_traits>

#include "backend/cuda/kernels/row_grid.cuh"

namespace trainer::cuda::kernels {

/// Says what a layer adds before its ReLU: nothing, a stored tensor, or a shortcut's batch norm.
enum class Addend { none, tensor, shortcut };

/// Forward computes output = gain * x + offset, where x is the convolution's output. Backward computes x's
/// gradient as gain * output's gradient + slope * x + intercept.
struct Coefficients {
  float *mean, *inverse_deviation, *gain, *offset, *slope, *intercept;
};

inline Coefficients coefficients_at(float* first, int channels) {
  const auto row = [&](int i) { return first + i * channels; };
  return {row(0), row(1), row(2), row(3), row(4), row(5)};
}

inline Coefficients coefficients_of(const BatchNorm& norm) {
  return coefficients_at(norm.coefficients, norm.conv_output.shape.channels);
}

/// The forward coefficients of one vector of channels.
struct ForwardMap {
  ChannelVector gain, offset;

  /// The multiply-add is explicit, because every kernel that recomputes an output must get the same bits.
  __device__ float operator()(int i, float x) const { return fmaf(gain[i], x, offset[i]); }
};

__device__ inline ForwardMap load_forward_map(const Coefficients& coefficients, int vector) {
  return {load(coefficients.gain, vector), load(coefficients.offset, vector)};
}

/// The backward coefficients of one vector of channels.
struct BackwardMap {
  ChannelVector gain, slope, intercept;

  __device__ ChannelVector operator()(ChannelVector x, const ChannelVector& dy) const {
    for (int i = 0; i < vector_width; ++i) x[i] = gain[i] * dy[i] + (slope[i] * x[i] + intercept[i]);
    return x;
  }
};

__device__ inline BackwardMap load_backward_map(const Coefficients& coefficients, int vector) {
  return {load(coefficients.gain, vector), load(coefficients.slope, vector),
          load(coefficients.intercept, vector)};
}

/// Applies the ReLU if there is one. Unlike fmaxf, it keeps a NaN.
__device__ inline float activate(float value, bool relu) { return relu && value < 0 ? 0 : value; }

/// Returns whether a ReLU with this input passes a gradient. A value that is stored as zero does not.
template <typename T>
__device__ bool passes_relu(float value) {
  return value > (std::is_same_v<T, __half> ? 0x1p-25F : 0);
}

/// Loads one channel's two sums from the buffer that a NormGroup adds up.
__device__ inline double2 load_sums(const double* sums, int channel) {
  return {sums[2 * channel], sums[2 * channel + 1]};
}

__device__ inline void store_sums(double* sums, int channel, double2 values) {
  sums[2 * channel] = values.x;
  sums[2 * channel + 1] = values.y;
}

/// Adds up `group_sums` over the group, and returns how many rows they then cover.
inline double sum_over_group(const BatchNorm& norm) {
  norm.group->sum(norm.group_sums, std::size_t{2} * norm.conv_output.shape.channels);
  return static_cast<double>(norm.conv_output.rows()) * norm.group->size();
}

/// Does the first half of backward for a layer without a residual. `conv_outputs` and `gradient` may be any
/// selection of the layer's elements outside which the gradient is zero.
void set_gradient_sums(Queue queue, const BatchNorm& norm, const Tensor& conv_outputs, const void* gradient);

}  // namespace trainer::cuda::kernels
