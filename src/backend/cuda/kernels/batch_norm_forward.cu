#include <cmath>

#include "backend/cuda/kernels/batch_norm.cuh"

namespace trainer::cuda::kernels {
namespace {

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

/// What a batch's moments are needed for.
struct MomentUsers {
  const float *scale, *shift;
  Coefficients coefficients;
  GradientSink mean, variance;
};

/// `sums` are of the distances from `center`, and of their squares.
__device__ void use_moments(const MomentUsers& users, int channel, double2 sums, double center, double rows) {
  const double distance = sums.x / rows;
  const double mean = center + distance;
  double variance = sums.y / rows - distance * distance;
  if (variance < 0) variance = 0;
  set_forward(users.coefficients, channel, mean, variance, users.scale[channel], users.shift[channel]);
  put(users.mean, channel, mean);
  put(users.variance, channel, rows > 1 ? variance * rows / (rows - 1) : variance);
}

template <typename T>
__global__ void finish_moments(Partials partials, const T* pivot, Matrix matrix, MomentUsers users) {
  const double2 sums = add_partials(partials, matrix.channels());
  if (threadIdx.y == 0) use_moments(users, own_channel(), sums, widen(pivot[own_channel()]), matrix.rows);
}

/// Each rank has its own pivot, so the group's sums are about zero. Doubles have the digits for that.
template <typename T>
__global__ void offer_moments(Partials partials, const T* pivot, Matrix matrix, double* group_sums) {
  const double2 sums = add_partials(partials, matrix.channels());
  if (threadIdx.y != 0) return;
  const double center = widen(pivot[own_channel()]);
  const double centers = center * matrix.rows;
  store_sums(group_sums, own_channel(), {sums.x + centers, sums.y + center * (2 * sums.x + centers)});
}

__global__ void finish_group_moments(const double* group_sums, int channels, double rows, MomentUsers users) {
  const int channel = thread_number();
  if (channel < channels) use_moments(users, channel, load_sums(group_sums, channel), 0, rows);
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

}  // namespace

std::size_t partial_sum_count(Queue queue, const Tensor& sums) {
  return std::size_t{2} * tile(queue, matrix_of(sums)).blocks.y * sums.shape.channels;
}

void use_batch_statistics(Queue queue, const BatchNorm& norm, GradientSink mean, GradientSink variance) {
  const Matrix matrix = matrix_of(norm.sums);
  const Grid grid = tile(queue, matrix);
  const Partials partials{norm.partial_sums, static_cast<int>(grid.blocks.y)};
  const Shape& shape = norm.sums.shape;
  const MomentUsers users{norm.scale, norm.shift, coefficients_of(norm), mean, variance};
  with_element_type(norm.sums.precision, [&](auto element) {
    using T = decltype(element);
    // The middle of the first image, since padding makes a corner untypical.
    const int pixel = shape.height / 2 * shape.width + shape.width / 2;
    const T* pivot = static_cast<const T*>(norm.sums.data) + pixel * shape.channels;
    launch(queue, grid, sum_moments<T>, norm.sums.data, pixel, matrix, partials.sums);
    if (norm.group == nullptr) {
      launch(queue, by_channel(matrix), finish_moments<T>, partials, pivot, matrix, users);
    } else {
      launch(queue, by_channel(matrix), offer_moments<T>, partials, pivot, matrix, norm.group_sums);
      const double rows = sum_over_group(norm);
      launch(queue, thread_each(shape.channels), finish_group_moments, norm.group_sums, shape.channels, rows,
             users);
    }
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

}  // namespace trainer::cuda::kernels
