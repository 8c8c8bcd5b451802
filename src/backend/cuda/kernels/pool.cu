// The pooling kernels have a thread for each channel vector of the pool's output. Backward gathers, so it
// needs no atomics. A max pool can do the batch norm before it too, whose output then never goes through
// memory.
#include <cmath>

#include "backend/cuda/kernels/batch_norm.cuh"

namespace trainer::cuda::kernels {
namespace {

struct Position {
  int image, y, x, vector;
};

struct VectorShape {
  int images, height, width, vectors;

  __host__ __device__ unsigned count() const { return images * height * width * vectors; }
  __device__ unsigned index(int image, int y, int x, int vector) const {
    return ((image * height + y) * width + x) * vectors + vector;
  }
  __device__ bool has_pixel(int y, int x) const { return y >= 0 && y < height && x >= 0 && x < width; }
  __device__ Position position(unsigned index) const {
    const unsigned pixel = index / vectors;
    const unsigned row = pixel / width;
    return {static_cast<int>(row / height), static_cast<int>(row % height), static_cast<int>(pixel % width),
            static_cast<int>(index % vectors)};
  }
};

VectorShape vector_shape(const Tensor& tensor) {
  return {tensor.images, tensor.shape.height, tensor.shape.width, tensor.shape.channels / vector_width};
}

constexpr int window_taps = 9;
constexpr int bits_per_tap = 4;
/// This stands for the tap of a maximum that a ReLU has made zero, and which so gets no gradient.
constexpr unsigned no_tap = (1U << bits_per_tap) - 1;
static_assert(bits_per_tap * vector_width == 32);

/// The batch norm that comes before a max pool. The coefficients are null if there is none.
struct PooledNorm {
  Coefficients coefficients;
  bool relu;

  __device__ bool exists() const { return coefficients.gain != nullptr; }
};

__device__ ChannelVector filled_with(float value) {
  ChannelVector result;
  for (int i = 0; i < vector_width; ++i) result[i] = value;
  return result;
}

/// Normalised values are rounded before they are compared, so ties are those of a stored tensor. The ReLU can
/// wait for the maximum, since the ties that it makes get no gradient.
template <typename T>
__global__ void __launch_bounds__(block_threads, blocks_per_multiprocessor)
    max_pool_windows(const T* __restrict__ input, PooledNorm norm, VectorShape in, VectorShape out,
                     T* __restrict__ output, PoolWinners winners) {
  const unsigned index = thread_number();
  if (index >= out.count()) return;
  const Position at = out.position(index);
  const ForwardMap map =
      norm.exists() ? load_forward_map(norm.coefficients, at.vector) : ForwardMap{filled_with(1), {}};
  const auto row_of = [&](int tap) { return 2 * at.y - 1 + tap / 3; };
  const auto column_of = [&](int tap) { return 2 * at.x - 1 + tap % 3; };
  const auto is_inside = [&](int tap) { return in.has_pixel(row_of(tap), column_of(tap)); };

  ChannelVector best = filled_with(-INFINITY);
  ChannelVector best_input{};
  unsigned best_tap[vector_width];
  for (unsigned& tap : best_tap) tap = (at.y == 0 ? 3 : 0) + (at.x == 0 ? 1 : 0);
  const auto fetch_tap = [&](int tap) {
    // The centre is always inside, so it stands in for the padding.
    const int from = is_inside(tap) ? tap : window_taps / 2;
    return fetch(input, in.index(at.image, row_of(from), column_of(from), at.vector));
  };
  constexpr int taps_in_flight = sizeof(T) == 2 ? window_taps : 3;
  fetch_ahead<taps_in_flight>({0, window_taps, 1}, fetch_tap, [&](int tap, const Words<T>& fetched) {
    if (!is_inside(tap)) return;
    const ChannelVector x = widen(fetched);
    for (int i = 0; i < vector_width; ++i) {
      const float y = round_to<T>(map(i, x[i]));
      if (y > best[i] || std::isnan(y)) {
        best[i] = y;
        best_input[i] = x[i];
        best_tap[i] = tap;
      }
    }
  });

  for (int i = 0; i < vector_width; ++i) best[i] = activate(best[i], norm.relu);
  store(output, index, best);
  if (winners.conv_outputs != nullptr) store(static_cast<T*>(winners.conv_outputs), index, best_input);
  if (winners.taps == nullptr) return;
  std::uint32_t taps = 0;
  for (int i = 0; i < vector_width; ++i) {
    taps |= (!norm.relu || passes_relu<T>(best[i]) ? best_tap[i] : no_tap) << bits_per_tap * i;
  }
  winners.taps[index] = taps;
}

/// A thread writes the 2x2 input pixels from its window's centre on, which lie in that window and in the
/// three after it. With a batch norm, `input_gradient` starts as the convolution's output and becomes its
/// gradient.
template <typename T>
__global__ void __launch_bounds__(block_threads, blocks_per_multiprocessor)
    gather_from_windows(const T* __restrict__ output_gradient, const std::uint32_t* __restrict__ taps,
                        PooledNorm norm, VectorShape in, VectorShape out, T* __restrict__ input_gradient) {
  const unsigned index = thread_number();
  if (index >= out.count()) return;
  const Position at = out.position(index);
  const auto has_pixel = [&](int k) { return in.has_pixel(2 * at.y + k / 2, 2 * at.x + k % 2); };
  const auto pixel = [&](int k) { return in.index(at.image, 2 * at.y + k / 2, 2 * at.x + k % 2, at.vector); };

  Words<T> inputs[4]{};
  Words<T> gradients[4]{};
  std::uint32_t winners[4]{};
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    if (norm.exists() && has_pixel(k)) inputs[k] = fetch(input_gradient, pixel(k));
    if (!out.has_pixel(at.y + k / 2, at.x + k % 2)) continue;
    const unsigned window = out.index(at.image, at.y + k / 2, at.x + k % 2, at.vector);
    gradients[k] = fetch(output_gradient, window);
    winners[k] = taps[window];
  }
  const BackwardMap map = norm.exists() ? load_backward_map(norm.coefficients, at.vector) : BackwardMap{};

#pragma unroll
  for (int k = 0; k < 4; ++k) {
    ChannelVector sum{};
#pragma unroll
    for (int window = 0; window < 4; ++window) {
      const int row = k / 2 + 1 - 2 * (window / 2);
      const int column = k % 2 + 1 - 2 * (window % 2);
      if (row < 0 || column < 0) continue;
      const unsigned tap = 3 * row + column;
      const ChannelVector gradient = widen(gradients[window]);
      for (int i = 0; i < vector_width; ++i) {
        sum[i] += (winners[window] >> bits_per_tap * i & no_tap) == tap ? gradient[i] : 0;
      }
    }
    if (has_pixel(k)) store(input_gradient, pixel(k), norm.exists() ? map(widen(inputs[k]), sum) : sum);
  }
}

template <typename T>
__global__ void average_pixels(const T* __restrict__ input, VectorShape in, T* __restrict__ features) {
  const int index = thread_number();
  if (index >= in.images * in.vectors) return;
  const int pixels = in.height * in.width;
  const unsigned first = in.index(index / in.vectors, 0, 0, index % in.vectors);
  ChannelVector sum{};
#pragma unroll 4
  for (int pixel = 0; pixel < pixels; ++pixel) {
    const ChannelVector values = load(input, first + pixel * in.vectors);
    for (int i = 0; i < vector_width; ++i) sum[i] += values[i];
  }
  const float share = 1.0F / pixels;
  for (int i = 0; i < vector_width; ++i) sum[i] *= share;
  store(features, index, sum);
}

/// Calls visit(index, share) for each input of the 2x2 window of an output, where `share` is one over their
/// number.
template <typename Visit>
__device__ void for_each_in_window(VectorShape in, Position at, Visit visit) {
  const int rows = in.has_pixel(2 * at.y + 1, 0) ? 2 : 1, columns = in.has_pixel(0, 2 * at.x + 1) ? 2 : 1;
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    if (k / 2 < rows && k % 2 < columns)
      visit(in.index(at.image, 2 * at.y + k / 2, 2 * at.x + k % 2, at.vector), 1.0F / (rows * columns));
  }
}

template <typename T>
__global__ void sum_windows(const T* __restrict__ input, VectorShape in, VectorShape out,
                            T* __restrict__ output) {
  const unsigned index = thread_number();
  if (index >= out.count()) return;
  ChannelVector mean{};
  for_each_in_window(in, out.position(index), [&](unsigned from, float share) {
    const ChannelVector values = load(input, from);
    for (int i = 0; i < vector_width; ++i) mean[i] += share * values[i];
  });
  store(output, index, mean);
}

template <typename T>
__global__ void spread_over_windows(const T* __restrict__ output_gradient, VectorShape in, VectorShape out,
                                    bool adds, T* __restrict__ input_gradient) {
  const unsigned index = thread_number();
  if (index >= out.count()) return;
  const ChannelVector gradient = load(output_gradient, index);
  for_each_in_window(in, out.position(index), [&](unsigned to, float share) {
    ChannelVector sum = adds ? load(input_gradient, to) : ChannelVector{};
    for (int i = 0; i < vector_width; ++i) sum[i] += share * gradient[i];
    store(input_gradient, to, sum);
  });
}

void launch_max_pool(Queue queue, const Tensor& input, PooledNorm norm, const Tensor& output,
                     PoolWinners winners) {
  const VectorShape out = vector_shape(output);
  with_element_type(input.precision, [&](auto element) {
    launch(queue, thread_each(out.count()), max_pool_windows<decltype(element)>, input.data, norm,
           vector_shape(input), out, output.data, winners);
  });
}

void launch_gather(Queue queue, const Tensor& output_gradient, const std::uint32_t* taps, PooledNorm norm,
                   const Tensor& input_gradient) {
  const VectorShape out = vector_shape(output_gradient);
  with_element_type(input_gradient.precision, [&](auto element) {
    launch(queue, thread_each(out.count()), gather_from_windows<decltype(element)>, output_gradient.data,
           taps, norm, vector_shape(input_gradient), out, input_gradient.data);
  });
}

}  // namespace

void max_pool(Queue queue, const Tensor& input, const Tensor& output, std::uint32_t* taps) {
  launch_max_pool(queue, input, {}, output, {taps});
}

void max_pool_backward(Queue queue, const Tensor& output_gradient, const std::uint32_t* taps,
                       const Tensor& input_gradient) {
  launch_gather(queue, output_gradient, taps, {}, input_gradient);
}

void normalize_and_pool(Queue queue, const BatchNorm& norm, const Tensor& output, PoolWinners winners) {
  launch_max_pool(queue, norm.conv_output, {coefficients_of(norm), norm.relu}, output, winners);
}

void normalize_and_pool_backward(Queue queue, const BatchNorm& norm, const Tensor& output_gradient,
                                 PoolWinners winners) {
  // Only the maxima have a gradient, so the sums read a quarter of the elements.
  Tensor maxima = output_gradient;
  maxima.data = winners.conv_outputs;
  set_gradient_sums(queue, norm, maxima, output_gradient.data);
  launch_gather(queue, output_gradient, winners.taps, {coefficients_of(norm), norm.relu}, norm.conv_output);
}

void average_windows(Queue queue, const Tensor& input, const Tensor& output) {
  const VectorShape out = vector_shape(output);
  with_element_type(input.precision, [&](auto element) {
    launch(queue, thread_each(out.count()), sum_windows<decltype(element)>, input.data, vector_shape(input),
           out, output.data);
  });
}

void average_windows_backward(Queue queue, const Tensor& output_gradient, const Tensor& input_gradient,
                              bool adds) {
  const VectorShape out = vector_shape(output_gradient);
  with_element_type(input_gradient.precision, [&](auto element) {
    launch(queue, thread_each(out.count()), spread_over_windows<decltype(element)>, output_gradient.data,
           vector_shape(input_gradient), out, adds, input_gradient.data);
  });
}

void average_pool(Queue queue, const Tensor& input, void* features) {
  const VectorShape in = vector_shape(input);
  with_element_type(input.precision, [&](auto element) {
    launch(queue, thread_each(in.images * in.vectors), average_pixels<decltype(element)>, input.data, in,
           features);
  });
}

}  // namespace trainer::cuda::kernels
