// A sum over all rows of a tensor takes one launch. Each block publishes its partial sums, and the last block
// of a column to do so adds them up. It adds in the order of the blocks' indices, so the bits do not depend
// on which one is last, and no block ever waits for another.
#pragma once

#include "backend/cuda/kernels/row_grid.cuh"

namespace trainer::cuda::kernels {

/// Returns whether every other block of this column has already called this. If so, what they stored before
/// their calls is visible to this block. All threads of the block must call it.
///
/// One thread's fence covers the others' accesses across the barriers, as in cooperative groups' grid.sync().
__device__ inline bool arrives_last(unsigned* arrivals) {
  __shared__ bool is_last;
  __syncthreads();
  if (threadIdx.x == 0 && threadIdx.y == 0) {
    __threadfence();
    // The last increment wraps the counter to zero, ready for the next launch.
    is_last = atomicInc(&arrivals[blockIdx.x], gridDim.y - 1) == gridDim.y - 1;
    __threadfence();
  }
  __syncthreads();
  return is_last;
}

/// Adds up each of the threads' `own` sums over a row_grid(), and calls `finish(channel, totals)` on one
/// thread for each channel. All threads of the grid must call it.
template <int Sums, typename Finish>
__device__ void sum_by_channel(const ChannelVector (&own)[Sums], MatrixShape matrix, SumScratch scratch,
                               Finish finish) {
  // The padding puts the values that a warp reads together into different banks.
  constexpr int pitch = block_threads + max_lanes;
  __shared__ float shared[Sums * vector_width * pitch];
  const int lanes = blockDim.x;
  const int threads = lanes * blockDim.y;
  const int thread = threadIdx.y * lanes + threadIdx.x;
  // A block has this many partial sums, as [sum][element of the vector][lane].
  const int items = Sums * vector_width * lanes;
  float* const column = scratch.partial_sums + blockIdx.x * gridDim.y * items;

#pragma unroll
  for (int value = 0; value < Sums * vector_width; ++value) {
    shared[value * pitch + thread] = own[value / vector_width][value % vector_width];
  }
  __syncthreads();
  if (thread < items) {
    float sum = 0;
    for (int other = thread % lanes; other < threads; other += lanes)
      sum += shared[thread / lanes * pitch + other];
    // Partial sums bypass L1, which is not coherent between multiprocessors.
    __stcg(&column[blockIdx.y * items + thread], sum);
  }
  if (!arrives_last(scratch.arrivals)) return;

  // The threads split the column's blocks into slices, and fetch ahead because each load goes to L2.
  constexpr int quads_in_flight = 12;
  const int quads = items / quad;
  const int slices = threads / quads;
  if (thread < slices * quads) {
    Floats<quad> sum{};
    fetch_ahead<quads_in_flight>(
        {thread, static_cast<int>(gridDim.y) * quads, slices * quads},
        [&](int index) { return __ldcg(reinterpret_cast<const float4*>(column) + index); },
        [&](int /*index*/, float4 partial) {
          sum = {sum[0] + partial.x, sum[1] + partial.y, sum[2] + partial.z, sum[3] + partial.w};
        });
    for (int i = 0; i < quad; ++i) shared[thread * quad + i] = sum[i];
  }
  __syncthreads();

  const int channel = own_vector() * vector_width + threadIdx.y;
  if (threadIdx.y >= vector_width || own_vector() >= matrix.vectors) return;
  double totals[Sums]{};
  for (int slice = 0; slice < slices; ++slice) {
    for (int s = 0; s < Sums; ++s) totals[s] += shared[slice * items + s * vector_width * lanes + thread];
  }
  finish(channel, totals);
}

}  // namespace trainer::cuda::kernels
