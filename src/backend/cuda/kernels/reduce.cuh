#pragma once

#include "backend/cuda/kernels/common.cuh"

namespace trainer::cuda::kernels {

/// A block that calls reduce() must have this many threads.
constexpr int reducing_threads = 64;

/// Every thread of the block must call it, and every thread gets the result.
template <typename T, typename Combine>
__device__ T reduce(T value, Combine combine) {
  __shared__ T shared[reducing_threads];
  shared[threadIdx.x] = value;
  __syncthreads();
  T result = shared[0];
#pragma unroll 4
  for (int i = 1; i < reducing_threads; ++i) result = combine(result, shared[i]);
  __syncthreads();
  return result;
}

struct Add {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

struct Max {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

}  // namespace trainer::cuda::kernels
