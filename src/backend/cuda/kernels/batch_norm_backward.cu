#include "backend/cuda/kernels/batch_norm.cuh"

namespace trainer::cuda::kernels {
namespace {

template <typename T>
__device__ ChannelVector load_masked(const T* gradient, const std::uint8_t* relu_mask, int index) {
  ChannelVector result = load(gradient, index);
  const unsigned bits = relu_mask != nullptr ? relu_mask[index] : ~0U;
  for (int i = 0; i < vector_width; ++i) result[i] = (bits >> i & 1) != 0 ? result[i] : 0;
  return result;
}

template <typename T>
__global__ void __launch_bounds__(block_threads, blocks_per_multiprocessor)
    sum_gradients(const T* __restrict__ conv_output, const T* __restrict__ gradient,
                  const std::uint8_t* __restrict__ relu_mask, MatrixShape matrix, const float* means,
                  float* partials) {
  ChannelVector first{};
  ChannelVector second{};
  if (own_vector() < matrix.vectors) {
    const ChannelVector mean = load(means, own_vector());
    for (int row = first_row(); row < matrix.rows; row += row_step()) {
      const int index = (matrix.rows - 1 - row) * matrix.vectors + own_vector();
      const ChannelVector x = load(conv_output, index);
      const ChannelVector dy = load_masked(gradient, relu_mask, index);
      for (int i = 0; i < vector_width; ++i) {
        first[i] += dy[i];
        second[i] += dy[i] * (x[i] - mean[i]);
      }
    }
  }
  write_partials(first, second, matrix, partials);
}

__device__ void set_backward_coefficients(Coefficients coefficients, int channel, double2 sums, double rows) {
  const double inverse_deviation = coefficients.inverse_deviation[channel];
  const double share = -coefficients.gain[channel] / rows;
  const auto slope = static_cast<float>(share * sums.y * inverse_deviation * inverse_deviation);
  coefficients.slope[channel] = slope;
  coefficients.intercept[channel] = share * sums.x - static_cast<double>(slope) * coefficients.mean[channel];
}

/// If `group_sums` is set, this leaves the coefficients to finish_group_gradients().
__global__ void finish_gradients(PartialSums partials, MatrixShape matrix, Coefficients coefficients,
                                 GradientSink scale, GradientSink shift, double* group_sums) {
  const double2 sums = add_partials(partials, matrix.channels());
  if (threadIdx.y != 0) return;
  const int channel = own_channel();
  write_gradient(scale, channel, sums.y * coefficients.inverse_deviation[channel]);
  write_gradient(shift, channel, sums.x);
  if (group_sums == nullptr) {
    set_backward_coefficients(coefficients, channel, sums, matrix.rows);
  } else {
    store_sums(group_sums, channel, sums);
  }
}

__global__ void finish_group_gradients(const double* group_sums, int channels, double rows,
                                       Coefficients coefficients) {
  const int channel = thread_number();
  if (channel < channels)
    set_backward_coefficients(coefficients, channel, load_sums(group_sums, channel), rows);
}

template <typename T>
__global__ void __launch_bounds__(block_threads, blocks_per_multiprocessor)
    apply_backward(T* __restrict__ conv_output, const T* __restrict__ gradient,
                   const std::uint8_t* __restrict__ relu_mask, MatrixShape matrix, Coefficients coefficients,
                   T* __restrict__ residual_gradient) {
  if (own_vector() >= matrix.vectors) return;
  const ChannelVector gain = load(coefficients.gain, own_vector());
  const ChannelVector slope = load(coefficients.slope, own_vector());
  const ChannelVector intercept = load(coefficients.intercept, own_vector());
  for (int row = first_row(); row < matrix.rows; row += row_step()) {
    const int index = row * matrix.vectors + own_vector();
    ChannelVector x = load(conv_output, index);
    const ChannelVector dy = load_masked(gradient, relu_mask, index);
    for (int i = 0; i < vector_width; ++i) x[i] = gain[i] * dy[i] + (slope[i] * x[i] + intercept[i]);
    store(conv_output, index, x);
    if (residual_gradient != nullptr) store(residual_gradient, index, dy);
  }
}

}  // namespace

void normalize_backward(Queue queue, const BatchNorm& norm, const void* output_gradient,
                        void* residual_gradient, GradientSink scale, GradientSink shift) {
  const MatrixShape matrix = matrix_shape(norm.conv_output);
  const Grid grid = row_grid(queue, matrix);
  const PartialSums partials{norm.partial_sums, static_cast<int>(grid.blocks.y)};
  const Coefficients coefficients = coefficients_of(norm);
  with_element_type(norm.conv_output.precision, [&](auto element) {
    using T = decltype(element);
    launch(queue, grid, sum_gradients<T>, norm.conv_output.data, output_gradient, norm.relu_mask, matrix,
           coefficients.mean, partials.sums);
    launch(queue, channel_grid(matrix), finish_gradients, partials, matrix, coefficients, scale, shift,
           norm.group_sums);
    if (norm.group != nullptr) {
      const double rows = sum_over_group(norm);
      launch(queue, thread_each(matrix.channels()), finish_group_gradients, norm.group_sums,
             matrix.channels(), rows, coefficients);
    }
    launch(queue, grid, apply_backward<T>, norm.conv_output.data, output_gradient, norm.relu_mask, matrix,
           coefficients, residual_gradient);
  });
}

}  // namespace trainer::cuda::kernels
