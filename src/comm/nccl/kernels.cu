// Implements comm/kernels.hpp on a GPU, with one block for each chunk. It uses no atomics, so results are
// bitwise reproducible.
#include "comm/nccl/kernels.hpp"

#include "backend/cuda/kernels/common.cuh"

namespace trainer::cuda::kernels {
namespace wire {
namespace {

using comm::AdasumPair;
using comm::DataType;
using comm::DotProducts;
using comm::PackArgs;
using comm::TensorChunk;

/// Each thread handles this many elements at a time.
constexpr int width = 8;
static_assert(Parameter::alignment % width == 0);

Grid block_per_chunk(comm::ChunkList chunks) { return {static_cast<unsigned>(chunks.count), block_threads}; }

template <typename Action>
void with_type(DataType type, Action action) {
  with_element_type(
      type == DataType::fp32 ? Precision::fp32 : (type == DataType::fp16 ? Precision::fp16 : Precision::bf16),
      action);
}

/// Thread 0 gets the result. `shared` is shared memory with one element for each thread.
template <typename T, typename Combine>
__device__ T block_reduce(T value, T* shared, Combine combine) {
  shared[threadIdx.x] = value;
  for (unsigned half = block_threads / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) shared[threadIdx.x] = value = combine(value, shared[threadIdx.x + half]);
  }
  return value;
}

__global__ void find_abs_max(PackArgs packing) {
  __shared__ std::uint32_t shared[block_threads];
  const TensorChunk chunk = packing.chunks.list[blockIdx.x];
  const auto larger = [](std::uint32_t a, std::uint32_t b) { return a > b ? a : b; };
  std::uint32_t max_bits = 0;
  for (unsigned index = threadIdx.x; index < chunk.size / width; index += block_threads) {
    const Floats<width> values = load<width>(packing.flat + chunk.flat, index);
    for (int i = 0; i < width; ++i) {
      const float magnitude = fabsf(packing.factor * values[i]);
      std::uint32_t bits = 0;
      memcpy(&bits, &magnitude, sizeof(bits));
      max_bits = larger(max_bits, bits);
    }
  }
  max_bits = block_reduce(max_bits, shared, larger);
  if (threadIdx.x == 0) packing.abs_max[blockIdx.x] = max_bits;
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
__global__ void pack(PackArgs packing, T* packed) {
  const TensorChunk chunk = packing.chunks.list[blockIdx.x];
  convert(packing.flat + chunk.flat, chunk.size, packing.factor * wire_scale(packing, chunk),
          packed + chunk.wire);
}

template <typename T>
__global__ void unpack(PackArgs packing, const T* packed) {
  const TensorChunk chunk = packing.chunks.list[blockIdx.x];
  convert(packed + chunk.wire, chunk.size, packing.factor / wire_scale(packing, chunk),
          packing.flat + chunk.flat);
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

__global__ void add_scaled(comm::AddScaled args) {
  const unsigned i = thread_number();
  if (i < args.count) args.to[i] = args.keep * args.to[i] + args.factor * args.from[i];
}

template <typename T>
__global__ void compute_dots(AdasumPair pair, const T* a, const T* b) {
  __shared__ double shared[3][block_threads];
  const comm::WireInterval part = overlap(pair.chunks.list[blockIdx.x], pair.window);
  DotProducts dots;
  for (unsigned index = part.begin / width + threadIdx.x; index < part.end / width; index += block_threads) {
    const Floats<width> x = load<width>(a, index), y = load<width>(b, index);
    for (int i = 0; i < width; ++i) {
      dots.aa += static_cast<double>(x[i]) * x[i];
      dots.ab += static_cast<double>(x[i]) * y[i];
      dots.bb += static_cast<double>(y[i]) * y[i];
    }
  }
  const auto plus = [](double x, double y) { return x + y; };
  dots.aa = block_reduce(dots.aa, shared[0], plus);
  dots.ab = block_reduce(dots.ab, shared[1], plus);
  dots.bb = block_reduce(dots.bb, shared[2], plus);
  if (threadIdx.x == 0) pair.dots[blockIdx.x] = dots;
}

__global__ void add_dots(DotProducts* sum, const DotProducts* from, unsigned count) {
  const unsigned i = thread_number();
  if (i < count) sum[i] = {sum[i].aa + from[i].aa, sum[i].ab + from[i].ab, sum[i].bb + from[i].bb};
}

template <typename T>
__global__ void merge(AdasumPair pair, const T* a, const T* b, T* result) {
  const TensorChunk chunk = pair.chunks.list[blockIdx.x];
  const comm::WireInterval part = overlap(chunk, pair.window);
  if (part.begin >= part.end) return;
  const comm::AdasumWeights weights = adasum_weights(pair.dots, chunk);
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

void run(Queue queue, const comm::FindAbsMax& kernel) {
  launch(queue, wire::block_per_chunk(kernel.chunks), wire::find_abs_max, kernel);
}

void run(Queue queue, const comm::PackTensors& kernel) {
  wire::with_type(kernel.wire.type, [&](auto element) {
    launch(queue, wire::block_per_chunk(kernel.chunks), wire::pack<decltype(element)>, kernel,
           kernel.wire.data);
  });
}

void run(Queue queue, const comm::UnpackTensors& kernel) {
  wire::with_type(kernel.wire.type, [&](auto element) {
    launch(queue, wire::block_per_chunk(kernel.chunks), wire::unpack<decltype(element)>, kernel,
           kernel.wire.data);
  });
}

void run(Queue queue, const comm::AddTerms& kernel) {
  if (kernel.sum.count == 0) return;
  wire::with_type(kernel.sum.type, [&](auto element) {
    launch(queue, thread_each(kernel.sum.count / wire::width), wire::add<decltype(element)>, kernel.sum.data,
           kernel.from, kernel.terms, kernel.sum.count);
  });
}

void run(Queue queue, const comm::AddScaled& kernel) {
  launch(queue, thread_each(kernel.count), wire::add_scaled, kernel);
}

void run(Queue queue, const comm::ComputeDots& kernel) {
  wire::with_type(kernel.type, [&](auto element) {
    launch(queue, wire::block_per_chunk(kernel.chunks), wire::compute_dots<decltype(element)>, kernel,
           kernel.a, kernel.b);
  });
}

void run(Queue queue, const comm::AddDots& kernel) {
  launch(queue, thread_each(kernel.count), wire::add_dots, kernel.sum, kernel.from, kernel.count);
}

void run(Queue queue, const comm::AdasumMerge& kernel) {
  wire::with_type(kernel.type, [&](auto element) {
    launch(queue, wire::block_per_chunk(kernel.chunks), wire::merge<decltype(element)>, kernel, kernel.a,
           kernel.b, kernel.result);
  });
}

}  // namespace trainer::cuda::kernels
