// Pooling, with a thread for each pack that is written. Backward gathers, so it needs no atomics.
#include <cmath>

#include "backend/cuda/kernels/common.cuh"

namespace trainer::cuda::kernels {
namespace {

struct Position {
  int image, y, x, pack;
};

struct PackedShape {
  int images, height, width, packs;

  __host__ __device__ unsigned count() const { return images * height * width * packs; }
  __device__ unsigned index(int image, int y, int x, int pack) const {
    return ((image * height + y) * width + x) * packs + pack;
  }
  __device__ Position position(unsigned index) const {
    const unsigned pixel = index / packs;
    const unsigned row = pixel / width;
    return {static_cast<int>(row / height), static_cast<int>(row % height), static_cast<int>(pixel % width),
            static_cast<int>(index % packs)};
  }
};

PackedShape packed(const Tensor& tensor) {
  return {tensor.images, tensor.shape.height, tensor.shape.width, tensor.shape.channels / pack_width};
}

/// For each channel of a pack, which of the window's nine taps won.
struct alignas(pack_width) Winners {
  std::uint8_t taps[pack_width];
};

template <typename T>
__global__ void take_maximum(const T* __restrict__ input, PackedShape in, PackedShape out,
                             T* __restrict__ output, Winners* __restrict__ winners) {
  const unsigned index = thread_number();
  if (index >= out.count()) return;
  const Position at = out.position(index);
  Pack best{};
  Winners won{};
  bool first = true;
#pragma unroll
  for (int tap = 0; tap < 9; ++tap) {
    const int y = 2 * at.y - 1 + tap / 3;
    const int x = 2 * at.x - 1 + tap % 3;
    if (y < 0 || y >= in.height || x < 0 || x >= in.width) continue;
    const Pack values = load(input, in.index(at.image, y, x, at.pack));
    for (int i = 0; i < pack_width; ++i) {
      if (first || values[i] > best[i] || std::isnan(values[i])) {
        best[i] = values[i];
        won.taps[i] = tap;
      }
    }
    first = false;
  }
  store(output, index, best);
  if (winners != nullptr) winners[index] = won;
}

template <typename T>
__global__ void gather_from_windows(const T* __restrict__ output_gradient,
                                    const Winners* __restrict__ winners, PackedShape in, PackedShape out,
                                    T* __restrict__ input_gradient) {
  const unsigned index = thread_number();
  if (index >= in.count()) return;
  const Position at = in.position(index);
  Pack sum{};
  // An even row lies in one window and an odd row in two, and columns likewise.
#pragma unroll
  for (int window = 0; window < 4; ++window) {
    const int y = at.y / 2 + window / 2;
    const int x = at.x / 2 + window % 2;
    const int row = at.y + 1 - 2 * y;
    const int column = at.x + 1 - 2 * x;
    if (row < 0 || column < 0 || y >= out.height || x >= out.width) continue;
    const unsigned from = out.index(at.image, y, x, at.pack);
    const Winners won = winners[from];
    const Pack gradient = load(output_gradient, from);
    for (int i = 0; i < pack_width; ++i) sum[i] += won.taps[i] == 3 * row + column ? gradient[i] : 0;
  }
  store(input_gradient, index, sum);
}

template <typename T>
__global__ void take_average(const T* __restrict__ input, PackedShape in, T* __restrict__ features) {
  const int index = thread_number();
  if (index >= in.images * in.packs) return;
  const int pixels = in.height * in.width;
  const unsigned first = in.index(index / in.packs, 0, 0, index % in.packs);
  Pack sum{};
#pragma unroll 4
  for (int pixel = 0; pixel < pixels; ++pixel) {
    const Pack values = load(input, first + pixel * in.packs);
    for (int i = 0; i < pack_width; ++i) sum[i] += values[i];
  }
  const float share = 1.0F / pixels;
  for (int i = 0; i < pack_width; ++i) sum[i] *= share;
  store(features, index, sum);
}

template <typename T>
__global__ void spread_evenly(const T* __restrict__ features_gradient, PackedShape in,
                              T* __restrict__ input_gradient) {
  const unsigned index = thread_number();
  if (index >= in.count()) return;
  const Position at = in.position(index);
  Pack gradient = load(features_gradient, at.image * in.packs + at.pack);
  const float share = 1.0F / (in.height * in.width);
  for (int i = 0; i < pack_width; ++i) gradient[i] *= share;
  store(input_gradient, index, gradient);
}

}  // namespace

void max_pool(Queue queue, const Tensor& input, const Tensor& output, std::uint8_t* winners) {
  with_element_type(input.precision, [&](auto element) {
    launch(queue, thread_each(packed(output).count()), take_maximum<decltype(element)>, input.data,
           packed(input), packed(output), output.data, static_cast<void*>(winners));
  });
}

void max_pool_backward(Queue queue, const Tensor& output_gradient, const std::uint8_t* winners,
                       const Tensor& input_gradient) {
  const PackedShape in = packed(input_gradient);
  with_element_type(input_gradient.precision, [&](auto element) {
    launch(queue, thread_each(in.count()), gather_from_windows<decltype(element)>, output_gradient.data,
           static_cast<const void*>(winners), in, packed(output_gradient), input_gradient.data);
  });
}

void average_pool(Queue queue, const Tensor& input, void* features) {
  const PackedShape in = packed(input);
  with_element_type(input.precision, [&](auto element) {
    launch(queue, thread_each(in.images * in.packs), take_average<decltype(element)>, input.data, in,
           features);
  });
}

void average_pool_backward(Queue queue, const void* features_gradient, const Tensor& input_gradient) {
  const PackedShape in = packed(input_gradient);
  with_element_type(input_gradient.precision, [&](auto element) {
    launch(queue, thread_each(in.count()), spread_evenly<decltype(element)>, features_gradient, in,
           input_gradient.data);
  });
}

}  // namespace trainer::cuda::kernels
