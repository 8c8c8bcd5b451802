#include "backend/cuda/kernels/batch_norm.cuh"

namespace trainer::cuda::kernels {
namespace {

template <typename T>
__device__ Pack load_passed(const T* gradient, const std::uint8_t* passed, int index) {
  Pack result = load(gradient, index);
  const unsigned bits = passed != nullptr ? passed[index] : ~0U;
  for (int i = 0; i < pack_width; ++i) result[i] = (bits >> i & 1) != 0 ? result[i] : 0;
  return result;
}

template <typename T>
__global__ void __launch_bounds__(block_threads, blocks_per_multiprocessor)
    sum_gradients(const T* __restrict__ sums, const T* __restrict__ gradient,
                  const std::uint8_t* __restrict__ passed, Matrix matrix, const float* means,
                  float* partials) {
  Pack first{};
  Pack second{};
  if (own_pack() < matrix.packs) {
    const Pack mean = load(means, own_pack());
    for (int row = first_row(); row < matrix.rows; row += row_step()) {
      const int index = (matrix.rows - 1 - row) * matrix.packs + own_pack();
      const Pack x = load(sums, index);
      const Pack dy = load_passed(gradient, passed, index);
      for (int i = 0; i < pack_width; ++i) {
        first[i] += dy[i];
        second[i] += dy[i] * (x[i] - mean[i]);
      }
    }
  }
  write_partials(first, second, matrix, partials);
}

__device__ void set_backward(Coefficients coefficients, int channel, double2 sums, double rows) {
  const double inverse_deviation = coefficients.inverse_deviation[channel];
  const double share = -coefficients.gain[channel] / rows;
  const auto slope = static_cast<float>(share * sums.y * inverse_deviation * inverse_deviation);
  coefficients.slope[channel] = slope;
  coefficients.intercept[channel] = share * sums.x - static_cast<double>(slope) * coefficients.mean[channel];
}

/// Given `group_sums`, it leaves the coefficients to finish_group_gradients().
__global__ void finish_gradients(Partials partials, Matrix matrix, Coefficients coefficients,
                                 GradientSink scale, GradientSink shift, double* group_sums) {
  const double2 sums = add_partials(partials, matrix.channels());
  if (threadIdx.y != 0) return;
  const int channel = own_channel();
  put(scale, channel, sums.y * coefficients.inverse_deviation[channel]);
  put(shift, channel, sums.x);
  if (group_sums == nullptr) {
    set_backward(coefficients, channel, sums, matrix.rows);
  } else {
    store_sums(group_sums, channel, sums);
  }
}

__global__ void finish_group_gradients(const double* group_sums, int channels, double rows,
                                       Coefficients coefficients) {
  const int channel = thread_number();
  if (channel < channels) set_backward(coefficients, channel, load_sums(group_sums, channel), rows);
}

template <typename T>
__global__ void __launch_bounds__(block_threads, blocks_per_multiprocessor)
    apply_backward(T* __restrict__ sums, const T* __restrict__ gradient,
                   const std::uint8_t* __restrict__ passed, Matrix matrix, Coefficients coefficients,
                   T* __restrict__ residual_gradient) {
  if (own_pack() >= matrix.packs) return;
  const Pack gain = load(coefficients.gain, own_pack());
  const Pack slope = load(coefficients.slope, own_pack());
  const Pack intercept = load(coefficients.intercept, own_pack());
  for (int row = first_row(); row < matrix.rows; row += row_step()) {
    const int index = row * matrix.packs + own_pack();
    Pack x = load(sums, index);
    const Pack dy = load_passed(gradient, passed, index);
    for (int i = 0; i < pack_width; ++i) x[i] = gain[i] * dy[i] + (slope[i] * x[i] + intercept[i]);
    store(sums, index, x);
    if (residual_gradient != nullptr) store(residual_gradient, index, dy);
  }
}

}  // namespace

void normalize_backward(Queue queue, const BatchNorm& norm, const void* output_gradient,
                        void* residual_gradient, GradientSink scale, GradientSink shift) {
  const Matrix matrix = matrix_of(norm.sums);
  const Grid grid = tile(queue, matrix);
  const Partials partials{norm.partial_sums, static_cast<int>(grid.blocks.y)};
  const Coefficients coefficients = coefficients_of(norm);
  with_element_type(norm.sums.precision, [&](auto element) {
    using T = decltype(element);
    launch(queue, grid, sum_gradients<T>, norm.sums.data, output_gradient, norm.passed, matrix,
           coefficients.mean, partials.sums);
    launch(queue, by_channel(matrix), finish_gradients, partials, matrix, coefficients, scale, shift,
           norm.group_sums);
    if (norm.group != nullptr) {
      const double rows = sum_over_group(norm);
      launch(queue, thread_each(matrix.channels()), finish_group_gradients, norm.group_sums,
             matrix.channels(), rows, coefficients);
    }
    launch(queue, grid, apply_backward<T>, norm.sums.data, output_gradient, norm.passed, matrix, coefficients,
           residual_gradient);
  });
}

}  // namespace trainer::cuda::kernels
