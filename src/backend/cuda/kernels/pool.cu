// The pooling kernels have a thread for each channel vector that they write. Backward gathers, so it needs no
// atomics.
#include <cmath>

#include "backend/cuda/kernels/common.cuh"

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

/// Records, for each channel of a vector, which of the window's nine taps held the maximum.
struct alignas(vector_width) ArgmaxTaps {
  std::uint8_t taps[vector_width];
};

template <typename T>
__global__ void max_pool_windows(const T* __restrict__ input, VectorShape in, VectorShape out,
                                 T* __restrict__ output, ArgmaxTaps* __restrict__ argmax) {
  const unsigned index = thread_number();
  if (index >= out.count()) return;
  const Position at = out.position(index);
  ChannelVector best{};
  ArgmaxTaps best_taps{};
  bool first = true;
#pragma unroll
  for (int tap = 0; tap < 9; ++tap) {
    const int y = 2 * at.y - 1 + tap / 3;
    const int x = 2 * at.x - 1 + tap % 3;
    if (y < 0 || y >= in.height || x < 0 || x >= in.width) continue;
    const ChannelVector values = load(input, in.index(at.image, y, x, at.vector));
    for (int i = 0; i < vector_width; ++i) {
      if (first || values[i] > best[i] || std::isnan(values[i])) {
        best[i] = values[i];
        best_taps.taps[i] = tap;
      }
    }
    first = false;
  }
  store(output, index, best);
  if (argmax != nullptr) argmax[index] = best_taps;
}

template <typename T>
__global__ void gather_from_windows(const T* __restrict__ output_gradient,
                                    const ArgmaxTaps* __restrict__ argmax, VectorShape in, VectorShape out,
                                    T* __restrict__ input_gradient) {
  const unsigned index = thread_number();
  if (index >= in.count()) return;
  const Position at = in.position(index);
  ChannelVector sum{};
  // An even row or column lies in one window, and an odd one in two.
#pragma unroll
  for (int window = 0; window < 4; ++window) {
    const int y = at.y / 2 + window / 2;
    const int x = at.x / 2 + window % 2;
    const int row = at.y + 1 - 2 * y;
    const int column = at.x + 1 - 2 * x;
    if (row < 0 || column < 0 || y >= out.height || x >= out.width) continue;
    const unsigned from = out.index(at.image, y, x, at.vector);
    const ArgmaxTaps best_taps = argmax[from];
    const ChannelVector gradient = load(output_gradient, from);
    for (int i = 0; i < vector_width; ++i) sum[i] += best_taps.taps[i] == 3 * row + column ? gradient[i] : 0;
  }
  store(input_gradient, index, sum);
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

template <typename T>
__global__ void broadcast_average_gradient(const T* __restrict__ features_gradient, VectorShape in,
                                           T* __restrict__ input_gradient) {
  const unsigned index = thread_number();
  if (index >= in.count()) return;
  const Position at = in.position(index);
  ChannelVector gradient = load(features_gradient, at.image * in.vectors + at.vector);
  const float share = 1.0F / (in.height * in.width);
  for (int i = 0; i < vector_width; ++i) gradient[i] *= share;
  store(input_gradient, index, gradient);
}

}  // namespace

void max_pool(Queue queue, const Tensor& input, const Tensor& output, std::uint8_t* argmax) {
  with_element_type(input.precision, [&](auto element) {
    launch(queue, thread_each(vector_shape(output).count()), max_pool_windows<decltype(element)>, input.data,
           vector_shape(input), vector_shape(output), output.data, static_cast<void*>(argmax));
  });
}

void max_pool_backward(Queue queue, const Tensor& output_gradient, const std::uint8_t* argmax,
                       const Tensor& input_gradient) {
  const VectorShape in = vector_shape(input_gradient);
  with_element_type(input_gradient.precision, [&](auto element) {
    launch(queue, thread_each(in.count()), gather_from_windows<decltype(element)>, output_gradient.data,
           static_cast<const void*>(argmax), in, vector_shape(output_gradient), input_gradient.data);
  });
}

void average_pool(Queue queue, const Tensor& input, void* features) {
  const VectorShape in = vector_shape(input);
  with_element_type(input.precision, [&](auto element) {
    launch(queue, thread_each(in.images * in.vectors), average_pixels<decltype(element)>, input.data, in,
           features);
  });
}

void average_pool_backward(Queue queue, const void* features_gradient, const Tensor& input_gradient) {
  const VectorShape in = vector_shape(input_gradient);
  with_element_type(input_gradient.precision, [&](auto element) {
    launch(queue, thread_each(in.count()), broadcast_average_gradient<decltype(element)>, features_gradient,
           in, input_gradient.data);
  });
}

}  // namespace trainer::cuda::kernels
