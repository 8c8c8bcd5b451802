// comm/kernels.hpp on a GPU: a block for each piece, and no atomics, so that bits repeat.
#include "comm/nccl/kernels.hpp"

#include "backend/cuda/kernels/common.cuh"

namespace trainer::cuda::kernels {
namespace wire {
namespace {

using comm::Dots;
using comm::Number;
using comm::Packing;
using comm::Pair;
using comm::Piece;

/// Elements that a thread takes at a time.
constexpr int width = 8;
static_assert(Parameter::alignment % width == 0);

Grid block_each(comm::Pieces pieces) { return {static_cast<unsigned>(pieces.count), block_threads}; }

template <typename Action>
void with_type(Number type, Action action) {
  with_element_type(
      type == Number::fp32 ? Precision::fp32 : (type == Number::fp16 ? Precision::fp16 : Precision::bf16),
      action);
}

/// Thread 0 gets the result. `room` is the block's, with a place for each thread.
template <typename T, typename Combine>
__device__ T across_block(T value, T* room, Combine combine) {
  room[threadIdx.x] = value;
  for (unsigned half = block_threads / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) room[threadIdx.x] = value = combine(value, room[threadIdx.x + half]);
  }
  return value;
}

__global__ void find_peaks(Packing packing) {
  __shared__ std::uint32_t room[block_threads];
  const Piece piece = packing.pieces.list[blockIdx.x];
  const auto larger = [](std::uint32_t a, std::uint32_t b) { return a > b ? a : b; };
  std::uint32_t peak = 0;
  for (unsigned index = threadIdx.x; index < piece.size / width; index += block_threads) {
    const Floats<width> values = load<width>(packing.flat + piece.flat, index);
    for (int i = 0; i < width; ++i) {
      const float magnitude = fabsf(packing.factor * values[i]);
      std::uint32_t bits = 0;
      memcpy(&bits, &magnitude, sizeof(bits));
      peak = larger(peak, bits);
    }
  }
  peak = across_block(peak, room, larger);
  if (threadIdx.x == 0) packing.peaks[blockIdx.x] = peak;
}

template <typename From, typename To>
__device__ void convert(const From* from, std::size_t count, float factor, To* to) {
  for (unsigned index = threadIdx.x; index < count / width; index += block_threads) {
    Floats<width> values = load<width>(from, index);
    for (int i = 0; i < width; ++i) values[i] *= factor;
    store(to, index, values);
  }
}

template <typename T>
__global__ void pack(Packing packing, T* packed) {
  const Piece piece = packing.pieces.list[blockIdx.x];
  convert(packing.flat + piece.flat, piece.size, packing.factor * wire_scale(packing, piece),
          packed + piece.wire);
}

template <typename T>
__global__ void unpack(Packing packing, const T* packed) {
  const Piece piece = packing.pieces.list[blockIdx.x];
  convert(packed + piece.wire, piece.size, packing.factor / wire_scale(packing, piece),
          packing.flat + piece.flat);
}

template <typename T>
__global__ void add(T* sum, const T* from, int terms, std::size_t count) {
  const unsigned index = thread_number();
  if (index >= count / width) return;
  Floats<width> total = load<width>(sum, index);
  for (int term = 0; term < terms; ++term) {
    const Floats<width> values = load<width>(from + term * count, index);
    for (int i = 0; i < width; ++i) total[i] += values[i];
  }
  store(sum, index, total);
}

template <typename T>
__global__ void find_dots(Pair pair, const T* a, const T* b) {
  __shared__ double room[3][block_threads];
  const comm::Overlap part = overlap(pair.pieces.list[blockIdx.x], pair.window);
  Dots dots;
  for (unsigned index = part.begin / width + threadIdx.x; index < part.end / width; index += block_threads) {
    const Floats<width> x = load<width>(a, index), y = load<width>(b, index);
    for (int i = 0; i < width; ++i) {
      dots.aa += static_cast<double>(x[i]) * x[i];
      dots.ab += static_cast<double>(x[i]) * y[i];
      dots.bb += static_cast<double>(y[i]) * y[i];
    }
  }
  const auto plus = [](double x, double y) { return x + y; };
  dots.aa = across_block(dots.aa, room[0], plus);
  dots.ab = across_block(dots.ab, room[1], plus);
  dots.bb = across_block(dots.bb, room[2], plus);
  if (threadIdx.x == 0) pair.dots[blockIdx.x] = dots;
}

__global__ void add_dots(Dots* sum, const Dots* from, unsigned count) {
  const unsigned i = thread_number();
  if (i < count) sum[i] = {sum[i].aa + from[i].aa, sum[i].ab + from[i].ab, sum[i].bb + from[i].bb};
}

template <typename T>
__global__ void merge(Pair pair, const T* a, const T* b, T* result) {
  const Piece piece = pair.pieces.list[blockIdx.x];
  const comm::Overlap part = overlap(piece, pair.window);
  if (part.begin >= part.end) return;
  const comm::Weights weights = adasum_weights(pair.dots, piece);
  for (unsigned index = part.begin / width + threadIdx.x; index < part.end / width; index += block_threads) {
    Floats<width> x = load<width>(a, index);
    const Floats<width> y = load<width>(b, index);
    for (int i = 0; i < width; ++i) {
      x[i] = weights.a * x[i] + weights.b * y[i];
      if (std::is_same_v<T, __half> && fabsf(x[i]) > comm::largest_fp16) {
        x[i] = copysignf(comm::largest_fp16, x[i]);
      }
    }
    store(result, index, x);
  }
}

}  // namespace
}  // namespace wire

void run(Queue queue, const comm::FindPeaks& kernel) {
  launch(queue, wire::block_each(kernel.pieces), wire::find_peaks, kernel);
}

void run(Queue queue, const comm::Pack& kernel) {
  wire::with_type(kernel.wire.type, [&](auto element) {
    launch(queue, wire::block_each(kernel.pieces), wire::pack<decltype(element)>, kernel, kernel.wire.data);
  });
}

void run(Queue queue, const comm::Unpack& kernel) {
  wire::with_type(kernel.wire.type, [&](auto element) {
    launch(queue, wire::block_each(kernel.pieces), wire::unpack<decltype(element)>, kernel, kernel.wire.data);
  });
}

void run(Queue queue, const comm::Add& kernel) {
  if (kernel.sum.count == 0) return;
  wire::with_type(kernel.sum.type, [&](auto element) {
    launch(queue, thread_each(kernel.sum.count / wire::width), wire::add<decltype(element)>, kernel.sum.data,
           kernel.from, kernel.terms, kernel.sum.count);
  });
}

void run(Queue queue, const comm::FindDots& kernel) {
  wire::with_type(kernel.type, [&](auto element) {
    launch(queue, wire::block_each(kernel.pieces), wire::find_dots<decltype(element)>, kernel, kernel.a,
           kernel.b);
  });
}

void run(Queue queue, const comm::AddDots& kernel) {
  launch(queue, thread_each(kernel.count), wire::add_dots, kernel.sum, kernel.from, kernel.count);
}

void run(Queue queue, const comm::Merge& kernel) {
  wire::with_type(kernel.type, [&](auto element) {
    launch(queue, wire::block_each(kernel.pieces), wire::merge<decltype(element)>, kernel, kernel.a, kernel.b,
           kernel.result);
  });
}

}  // namespace trainer::cuda::kernels
