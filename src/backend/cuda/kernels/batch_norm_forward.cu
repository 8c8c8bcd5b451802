#include <cmath>

#include "backend/cuda/kernels/batch_norm.cuh"

namespace trainer::cuda::kernels {
namespace {

__device__ void set_forward_coefficients(Coefficients coefficients, int channel, double mean, double variance,
                                         float scale, float shift) {
  const float inverse_deviation = 1 / sqrtf(static_cast<float>(variance + batch_norm_epsilon));
  const float gain = scale * inverse_deviation;
  coefficients.mean[channel] = static_cast<float>(mean);
  coefficients.inverse_deviation[channel] = inverse_deviation;
  coefficients.gain[channel] = gain;
  coefficients.offset[channel] = static_cast<float>(shift - gain * mean);
}

/// Sums are taken about one of the rows, the pivot, so that a large mean does not cancel the variance away.
template <typename T>
__global__ void __launch_bounds__(block_threads, blocks_per_multiprocessor)
    sum_moments(const T* __restrict__ conv_output, int pivot, MatrixShape matrix, float* partials) {
  // The kernel has no other loads or stores, so each thread needs 64 bytes in flight to keep the memory busy.
  constexpr int rows_at_once = 64 / sizeof(T) / vector_width;
  ChannelVector first{};
  ChannelVector second{};
  if (own_vector() < matrix.vectors) {
    const ChannelVector center = load(conv_output, pivot * matrix.vectors + own_vector());
    for (int last = matrix.rows - 1 - first_row(); last >= 0; last -= rows_at_once * row_step()) {
      ChannelVector rows[rows_at_once];
      for (int k = 0; k < rows_at_once; ++k) {
        // The pivot adds nothing, so it stands in for a missing row, and no branch comes between the loads.
        const int row = last - k * row_step();
        rows[k] = load(conv_output, (row >= 0 ? row : pivot) * matrix.vectors + own_vector());
      }
      for (const ChannelVector& x : rows) {
        for (int i = 0; i < vector_width; ++i) {
          const float distance = x[i] - center[i];
          first[i] += distance;
          second[i] += distance * distance;
        }
      }
    }
  }
  write_partials(first, second, matrix, partials);
}

/// The operands of the step that turns a batch's moments into coefficients and statistics.
struct MomentOperands {
  const float *scale, *shift;
  Coefficients coefficients;
  GradientSink mean, variance;
};

/// `sums` holds the sum of the distances from `center`, and the sum of their squares.
__device__ void apply_moments(const MomentOperands& operands, int channel, double2 sums, double center,
                              double rows) {
  const double distance = sums.x / rows;
  const double mean = center + distance;
  double variance = sums.y / rows - distance * distance;
  if (variance < 0) variance = 0;
  set_forward_coefficients(operands.coefficients, channel, mean, variance, operands.scale[channel],
                           operands.shift[channel]);
  write_gradient(operands.mean, channel, mean);
  write_gradient(operands.variance, channel, rows > 1 ? variance * rows / (rows - 1) : variance);
}

template <typename T>
__global__ void finish_moments(PartialSums partials, const T* pivot, MatrixShape matrix,
                               MomentOperands operands) {
  const double2 sums = add_partials(partials, matrix.channels());
  if (threadIdx.y == 0)
    apply_moments(operands, own_channel(), sums, widen(pivot[own_channel()]), matrix.rows);
}

/// Each rank has its own pivot, so the group's sums are taken about zero. Doubles have enough digits for
/// that.
template <typename T>
__global__ void store_group_moments(PartialSums partials, const T* pivot, MatrixShape matrix,
                                    double* group_sums) {
  const double2 sums = add_partials(partials, matrix.channels());
  if (threadIdx.y != 0) return;
  const double center = widen(pivot[own_channel()]);
  const double centers = center * matrix.rows;
  store_sums(group_sums, own_channel(), {sums.x + centers, sums.y + center * (2 * sums.x + centers)});
}

__global__ void finish_group_moments(const double* group_sums, int channels, double rows,
                                     MomentOperands operands) {
  const int channel = thread_number();
  if (channel < channels) apply_moments(operands, channel, load_sums(group_sums, channel), 0, rows);
}

__global__ void fold_statistics(int channels, const float* mean, const float* variance, const float* scale,
                                const float* shift, Coefficients coefficients) {
  const int c = thread_number();
  if (c < channels) set_forward_coefficients(coefficients, c, mean[c], variance[c], scale[c], shift[c]);
}

template <typename T>
__global__ void __launch_bounds__(block_threads, blocks_per_multiprocessor)
    apply_forward(const T* __restrict__ conv_output, const T* __restrict__ residual, MatrixShape matrix,
                  Coefficients coefficients, bool relu, T* __restrict__ output,
                  std::uint8_t* __restrict__ relu_mask) {
  if (own_vector() >= matrix.vectors) return;
  const ChannelVector gain = load(coefficients.gain, own_vector());
  const ChannelVector offset = load(coefficients.offset, own_vector());
  const float lower_bound = relu ? 0 : -INFINITY;
  // A value that is stored as zero must not pass a gradient either.
  constexpr float rounds_to_zero = std::is_same_v<T, __half> ? 0x1p-25F : 0;
  for (int row = first_row(); row < matrix.rows; row += row_step()) {
    const int index = row * matrix.vectors + own_vector();
    ChannelVector y = load(conv_output, index);
    const ChannelVector added = residual != nullptr ? load(residual, index) : ChannelVector{};
    unsigned bits = 0;
    for (int i = 0; i < vector_width; ++i) {
      y[i] = gain[i] * y[i] + offset[i] + added[i];
      // fmaxf would hide a NaN here.
      y[i] = y[i] < lower_bound ? lower_bound : y[i];
      if (y[i] > rounds_to_zero) bits |= 1U << i;
    }
    store(output, index, y);
    if (relu_mask != nullptr) relu_mask[index] = bits;
  }
}

}  // namespace

std::size_t partial_sum_count(Queue queue, const Tensor& conv_output) {
  return std::size_t{2} * row_grid(queue, matrix_shape(conv_output)).blocks.y * conv_output.shape.channels;
}

void use_batch_statistics(Queue queue, const BatchNorm& norm, GradientSink mean, GradientSink variance) {
  const MatrixShape matrix = matrix_shape(norm.conv_output);
  const Grid grid = row_grid(queue, matrix);
  const PartialSums partials{norm.partial_sums, static_cast<int>(grid.blocks.y)};
  const Shape& shape = norm.conv_output.shape;
  const MomentOperands operands{norm.scale, norm.shift, coefficients_of(norm), mean, variance};
  with_element_type(norm.conv_output.precision, [&](auto element) {
    using T = decltype(element);
    // The pivot is the middle pixel of the first image, since padding makes a corner untypical.
    const int pixel = shape.height / 2 * shape.width + shape.width / 2;
    const T* pivot = static_cast<const T*>(norm.conv_output.data) + pixel * shape.channels;
    launch(queue, grid, sum_moments<T>, norm.conv_output.data, pixel, matrix, partials.sums);
    if (norm.group == nullptr) {
      launch(queue, channel_grid(matrix), finish_moments<T>, partials, pivot, matrix, operands);
    } else {
      launch(queue, channel_grid(matrix), store_group_moments<T>, partials, pivot, matrix, norm.group_sums);
      const double rows = sum_over_group(norm);
      launch(queue, thread_each(shape.channels), finish_group_moments, norm.group_sums, shape.channels, rows,
             operands);
    }
  });
}

void use_running_statistics(Queue queue, const BatchNorm& norm, const float* mean, const float* variance) {
  const int channels = norm.conv_output.shape.channels;
  launch(queue, thread_each(channels), fold_statistics, channels, mean, variance, norm.scale, norm.shift,
         coefficients_of(norm));
}

void normalize(Queue queue, const BatchNorm& norm, const void* residual, void* output) {
  const MatrixShape matrix = matrix_shape(norm.conv_output);
  with_element_type(norm.conv_output.precision, [&](auto element) {
    launch(queue, row_grid(queue, matrix), apply_forward<decltype(element)>, norm.conv_output.data, residual,
           matrix, coefficients_of(norm), norm.relu, output, norm.relu_mask);
  });
}

}  // namespace trainer::cuda::kernels
