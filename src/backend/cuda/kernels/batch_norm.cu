// Batch norm with its residual and ReLU, both ways. Memory bandwidth is the limit, so each direction reads
// the tensor twice and no more: once for two sums by channel, and once to apply the coefficients they give.
//
// A thread keeps one pack of channels, whose coefficients stay in registers, and strides over the rows. Sums
// go from the last row to the first and the second pass goes back, so each starts on what the kernel before
// it left in the L2 cache.
#include <algorithm>
#include <cmath>

#include "backend/cuda/kernels/common.cuh"

namespace trainer::cuda::kernels {
namespace {

/// All blocks are resident at once, which leaves a thread 64 registers.
constexpr int blocks_per_multiprocessor = 4;
constexpr int least_rows_per_thread = 4;
/// The second stage of a sum gives each channel this many threads.
constexpr int slices = block_threads / pack_width;

struct Matrix {
  int rows;
  int packs;  ///< In a row

  __host__ __device__ int channels() const { return packs * pack_width; }
};

/// Forward is output = gain * sum + offset. Backward is gain * output's gradient + slope * sum + intercept.
struct Coefficients {
  float *mean, *inverse_deviation, *gain, *offset, *slope, *intercept;
};

/// The first stage's two sums, as [chunk of rows][2][channel].
struct Partials {
  float* sums;
  int chunks;
};

Matrix matrix_of(const Tensor& tensor) { return {tensor.rows(), tensor.shape.channels / pack_width}; }

Coefficients coefficients_of(const BatchNorm& norm) {
  const auto row = [&](int i) { return norm.coefficients + i * norm.sums.shape.channels; };
  return {row(0), row(1), row(2), row(3), row(4), row(5)};
}

/// x goes across a row, up to 32 packs to a block, and y down the rows.
Grid tile(Queue queue, Matrix matrix) {
  const unsigned lanes = std::min(matrix.packs, 32);
  const unsigned height = block_threads / lanes;
  const unsigned across = divide_up(matrix.packs, lanes);
  const unsigned resident = std::max(queue.multiprocessors * blocks_per_multiprocessor / across, 1U);
  const unsigned down = std::min(divide_up(matrix.rows, height * least_rows_per_thread), resident);
  return {{across, down}, {lanes, height}};
}

Grid by_channel(Matrix matrix) { return {dim3(matrix.packs), {pack_width, slices}}; }

__device__ int own_pack() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ int first_row() { return blockIdx.y * blockDim.y + threadIdx.y; }
__device__ int row_step() { return gridDim.y * blockDim.y; }
__device__ int own_channel() { return blockIdx.x * pack_width + threadIdx.x; }

/// Adds up the block's threads. All of them must call it.
__device__ void write_partials(const Pack& first, const Pack& second, Matrix matrix, float* partials) {
  __shared__ float shared[2 * pack_width][block_threads];
  const int lanes = blockDim.x;
  const int thread = threadIdx.y * lanes + threadIdx.x;
  for (int i = 0; i < pack_width; ++i) {
    shared[i][thread] = first[i];
    shared[pack_width + i][thread] = second[i];
  }
  __syncthreads();
  for (int item = thread; item < 2 * pack_width * lanes; item += lanes * blockDim.y) {
    const int value = item / lanes;
    const int lane = item % lanes;
    const int pack = blockIdx.x * lanes + lane;
    if (pack >= matrix.packs) continue;
    float sum = 0;
    for (unsigned y = 0; y < blockDim.y; ++y) sum += shared[value][y * lanes + lane];
    const int row = 2 * blockIdx.y + value / pack_width;
    partials[row * matrix.channels() + pack * pack_width + value % pack_width] = sum;
  }
}

/// For a by_channel() grid. All threads must call it, and those with y = 0 get their channel's two sums.
__device__ double2 add_partials(Partials partials, int channels) {
  __shared__ double2 shared[slices][pack_width];
  double2 sums{0, 0};
#pragma unroll 4
  for (int chunk = threadIdx.y; chunk < partials.chunks; chunk += slices) {
    sums.x += partials.sums[2 * chunk * channels + own_channel()];
    sums.y += partials.sums[(2 * chunk + 1) * channels + own_channel()];
  }
  shared[threadIdx.y][threadIdx.x] = sums;
  __syncthreads();
  for (int slice = 1; threadIdx.y == 0 && slice < slices; ++slice) {
    sums.x += shared[slice][threadIdx.x].x;
    sums.y += shared[slice][threadIdx.x].y;
  }
  return sums;
}

__device__ void set_forward(Coefficients coefficients, int channel, double mean, double variance, float scale,
                            float shift) {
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
    sum_moments(const T* __restrict__ sums, int pivot, Matrix matrix, float* partials) {
  // With nothing else to load or store, it takes 64 bytes a thread in flight to keep the memory busy.
  constexpr int rows_at_once = 64 / sizeof(T) / pack_width;
  Pack first{};
  Pack second{};
  if (own_pack() < matrix.packs) {
    const Pack center = load(sums, pivot * matrix.packs + own_pack());
    for (int last = matrix.rows - 1 - first_row(); last >= 0; last -= rows_at_once * row_step()) {
      Pack rows[rows_at_once];
      for (int k = 0; k < rows_at_once; ++k) {
        // The pivot adds nothing, so it stands in for a missing row, and no branch comes between the loads.
        const int row = last - k * row_step();
        rows[k] = load(sums, (row >= 0 ? row : pivot) * matrix.packs + own_pack());
      }
      for (const Pack& x : rows) {
        for (int i = 0; i < pack_width; ++i) {
          const float distance = x[i] - center[i];
          first[i] += distance;
          second[i] += distance * distance;
        }
      }
    }
  }
  write_partials(first, second, matrix, partials);
}

template <typename T>
__global__ void finish_moments(Partials partials, const T* pivot, Matrix matrix, const float* scale,
                               const float* shift, Coefficients coefficients, GradientSink batch_mean,
                               GradientSink batch_variance) {
  const double2 sums = add_partials(partials, matrix.channels());
  if (threadIdx.y != 0) return;
  const int channel = own_channel();
  const double distance = sums.x / matrix.rows;
  const double mean = widen(pivot[channel]) + distance;
  double variance = sums.y / matrix.rows - distance * distance;
  if (variance < 0) variance = 0;
  set_forward(coefficients, channel, mean, variance, scale[channel], shift[channel]);
  put(batch_mean, channel, mean);
  put(batch_variance, channel, matrix.rows > 1 ? variance * matrix.rows / (matrix.rows - 1) : variance);
}

__global__ void fold_statistics(int channels, const float* mean, const float* variance, const float* scale,
                                const float* shift, Coefficients coefficients) {
  const int c = thread_number();
  if (c < channels) set_forward(coefficients, c, mean[c], variance[c], scale[c], shift[c]);
}

template <typename T>
__global__ void __launch_bounds__(block_threads, blocks_per_multiprocessor)
    apply_forward(const T* __restrict__ sums, const T* __restrict__ residual, Matrix matrix,
                  Coefficients coefficients, bool relu, T* __restrict__ output,
                  std::uint8_t* __restrict__ passed) {
  if (own_pack() >= matrix.packs) return;
  const Pack gain = load(coefficients.gain, own_pack());
  const Pack offset = load(coefficients.offset, own_pack());
  const float least = relu ? 0 : -INFINITY;
  // What is stored as zero must not pass a gradient either.
  constexpr float rounds_to_zero = std::is_same_v<T, __half> ? 0x1p-25F : 0;
  for (int row = first_row(); row < matrix.rows; row += row_step()) {
    const int index = row * matrix.packs + own_pack();
    Pack y = load(sums, index);
    const Pack added = residual != nullptr ? load(residual, index) : Pack{};
    unsigned bits = 0;
    for (int i = 0; i < pack_width; ++i) {
      y[i] = gain[i] * y[i] + offset[i] + added[i];
      // Not fmaxf, which would hide a NaN.
      y[i] = y[i] < least ? least : y[i];
      if (y[i] > rounds_to_zero) bits |= 1U << i;
    }
    store(output, index, y);
    if (passed != nullptr) passed[index] = bits;
  }
}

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

__global__ void finish_gradients(Partials partials, Matrix matrix, Coefficients coefficients,
                                 GradientSink scale, GradientSink shift) {
  const double2 sums = add_partials(partials, matrix.channels());
  if (threadIdx.y != 0) return;
  const int channel = own_channel();
  const double inverse_deviation = coefficients.inverse_deviation[channel];
  const double share = -static_cast<double>(coefficients.gain[channel]) / matrix.rows;
  const auto slope = static_cast<float>(share * sums.y * inverse_deviation * inverse_deviation);
  coefficients.slope[channel] = slope;
  coefficients.intercept[channel] = share * sums.x - static_cast<double>(slope) * coefficients.mean[channel];
  put(scale, channel, sums.y * inverse_deviation);
  put(shift, channel, sums.x);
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

std::size_t partial_sum_count(Queue queue, const Tensor& sums) {
  return std::size_t{2} * tile(queue, matrix_of(sums)).blocks.y * sums.shape.channels;
}

void use_batch_statistics(Queue queue, const BatchNorm& norm, GradientSink mean, GradientSink variance) {
  const Matrix matrix = matrix_of(norm.sums);
  const Grid grid = tile(queue, matrix);
  const Partials partials{norm.partial_sums, static_cast<int>(grid.blocks.y)};
  const Shape& shape = norm.sums.shape;
  with_element_type(norm.sums.precision, [&](auto element) {
    using T = decltype(element);
    // The middle of the first image, since padding makes a corner untypical.
    const int pixel = shape.height / 2 * shape.width + shape.width / 2;
    const T* pivot = static_cast<const T*>(norm.sums.data) + pixel * shape.channels;
    launch(queue, grid, sum_moments<T>, norm.sums.data, pixel, matrix, partials.sums);
    launch(queue, by_channel(matrix), finish_moments<T>, partials, pivot, matrix, norm.scale, norm.shift,
           coefficients_of(norm), mean, variance);
  });
}

void use_running_statistics(Queue queue, const BatchNorm& norm, const float* mean, const float* variance) {
  const int channels = norm.sums.shape.channels;
  launch(queue, thread_each(channels), fold_statistics, channels, mean, variance, norm.scale, norm.shift,
         coefficients_of(norm));
}

void normalize(Queue queue, const BatchNorm& norm, const void* residual, void* output) {
  const Matrix matrix = matrix_of(norm.sums);
  with_element_type(norm.sums.precision, [&](auto element) {
    launch(queue, tile(queue, matrix), apply_forward<decltype(element)>, norm.sums.data, residual, matrix,
           coefficients_of(norm), norm.relu, output, norm.passed);
  });
}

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
    launch(queue, by_channel(matrix), finish_gradients, partials, matrix, coefficients, scale, shift);
    launch(queue, grid, apply_backward<T>, norm.sums.data, output_gradient, norm.passed, matrix, coefficients,
           residual_gradient);
  });
}

}  // namespace trainer::cuda::kernels
