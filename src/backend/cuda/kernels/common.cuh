#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstring>
#include <type_traits>

#include "backend/cuda/kernels/kernels.hpp"
#include "backend/cuda/runtime.hpp"

namespace trainer::cuda::kernels {

constexpr int block_threads = 256;
/// In the flat fp32 buffers a thread takes this many elements at once.
constexpr int quad = 4;

struct Grid {
  dim3 blocks;
  dim3 threads;
};

inline unsigned divide_up(std::size_t count, std::size_t group) { return (count + group - 1) / group; }

/// Returns a grid with a thread for each of `count` items. Some threads of the last block may have no item.
inline Grid thread_each(std::size_t count) { return {divide_up(count, block_threads), block_threads}; }

__device__ inline unsigned thread_number() { return blockIdx.x * block_threads + threadIdx.x; }

/// Arguments are converted with static_cast, so a void pointer takes the kernel's element type.
template <typename... Parameters, typename... Arguments>
void launch(Queue queue, Grid grid, void (*kernel)(Parameters...), Arguments... arguments) {
#ifdef __CUDACC__
  kernel<<<grid.blocks, grid.threads, 0, queue.stream>>>(static_cast<Parameters>(arguments)...);
#else
  emulator::launch(grid.blocks, grid.threads, queue.stream,
                   [=] { kernel(static_cast<Parameters>(arguments)...); });
#endif
  check(cudaGetLastError(), "launch a kernel");
}

/// Calls `action` with a value of the type that `precision` stores.
template <typename Action>
void with_element_type(Precision precision, Action action) {
  if (precision == Precision::fp16) {
    action(__half{});
  } else if (precision == Precision::bf16) {
    action(__nv_bfloat16{});
  } else {
    action(float{});
  }
}

// These convert one value at a time, because such conversions also exist on GPUs without arithmetic in the
// type.
__device__ inline float widen(float value) { return value; }
__device__ inline float widen(__half value) { return __half2float(value); }
__device__ inline float widen(__nv_bfloat16 value) { return __bfloat162float(value); }
__device__ inline void narrow(float value, float& result) { result = value; }
__device__ inline void narrow(float value, __half& result) { result = __float2half_rn(value); }
__device__ inline void narrow(float value, __nv_bfloat16& result) { result = __float2bfloat16_rn(value); }

/// Returns what storing `value` as a T and loading it again would give.
template <typename T>
__device__ float round_to(float value) {
  T stored;
  narrow(value, stored);
  return widen(stored);
}

template <int Width = vector_width>
struct Floats {
  float values[Width];

  __device__ float& operator[](int i) { return values[i]; }
  __device__ float operator[](int i) const { return values[i]; }
};
using ChannelVector = Floats<>;

/// Holds Width elements as memory has them, in the widest words, so that the compiler cannot split an access.
template <typename T, int Width = vector_width>
struct Words {
  using Word = std::conditional_t<sizeof(T) * Width % 16 == 0, uint4, uint2>;
  static constexpr int count = sizeof(T) * Width / sizeof(Word);

  Word words[count];
};

/// Starts to load the Width elements that start at element `index` * Width. A thread waits for them only when
/// it widens them, so it can have several fetches in flight.
template <int Width = vector_width, typename T>
__device__ Words<T, Width> fetch(const T* data, unsigned index) {
  using W = Words<T, Width>;
  W result;
  for (int i = 0; i < W::count; ++i) {
    result.words[i] = reinterpret_cast<const typename W::Word*>(data)[index * W::count + i];
  }
  return result;
}

template <typename T, int Width>
__device__ Floats<Width> widen(const Words<T, Width>& fetched) {
  T elements[Width];
  memcpy(static_cast<void*>(elements), fetched.words, sizeof(elements));
  Floats<Width> result;
  for (int i = 0; i < Width; ++i) result[i] = widen(elements[i]);
  return result;
}

template <int Width = vector_width, typename T>
__device__ Floats<Width> load(const T* data, unsigned index) {
  return widen(fetch<Width>(data, index));
}

template <int Width, typename T>
__device__ void store(T* data, unsigned index, const Floats<Width>& values) {
  using W = Words<T, Width>;
  T elements[Width];
  for (int i = 0; i < Width; ++i) narrow(values[i], elements[i]);
  typename W::Word words[W::count];
  memcpy(words, elements, sizeof(words));
  for (int i = 0; i < W::count; ++i) {
    reinterpret_cast<typename W::Word*>(data)[index * W::count + i] = words[i];
  }
}

/// The indices from `first` up to `end`, `step` apart.
struct StridedRange {
  int first, end, step;
};

/// Calls `use(index, fetch_one(index))` for each index in order, but fetches for InFlight indices before it
/// uses any. The compiler cannot do that itself where `use` stores.
template <int InFlight, typename Fetch, typename Use>
__device__ void fetch_ahead(StridedRange range, Fetch fetch_one, Use use) {
#pragma unroll 1
  for (int first = range.first; first < range.end; first += InFlight * range.step) {
    decltype(fetch_one(0)) fetched[InFlight];
#pragma unroll
    for (int k = 0; k < InFlight; ++k) {
      // The first index stands in for one past the end, so that no branch comes between the loads.
      const int index = first + k * range.step;
      fetched[k] = fetch_one(index < range.end ? index : first);
    }
#pragma unroll
    for (int k = 0; k < InFlight; ++k) {
      if (const int index = first + k * range.step; index < range.end) use(index, fetched[k]);
    }
  }
}

__device__ inline void write_gradient(GradientSink sink, unsigned index, float value) {
  sink.values[index] = sink.accumulate ? sink.values[index] + value : value;
}

}  // namespace trainer::cuda::kernels
