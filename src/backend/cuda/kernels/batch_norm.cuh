// Batch norm with its residual and ReLU, both ways. Memory bandwidth is the limit, so each direction reads
// the tensor twice and no more: once for two sums by channel, and once to apply the coefficients they give.
//
// A thread keeps one pack of channels, whose coefficients stay in registers, and strides over the rows. Sums
// go from the last row to the first and the second pass goes back, so each starts on what the kernel before
// it left in the L2 cache.
//
// In a NormGroup the small kernel between the two is split, and the ranks add up their sums in the gap.
#pragma once

#include <algorithm>

#include "backend/cuda/kernels/common.cuh"

namespace trainer::cuda::kernels {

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

inline Matrix matrix_of(const Tensor& tensor) { return {tensor.rows(), tensor.shape.channels / pack_width}; }

inline Coefficients coefficients_of(const BatchNorm& norm) {
  const auto row = [&](int i) { return norm.coefficients + i * norm.sums.shape.channels; };
  return {row(0), row(1), row(2), row(3), row(4), row(5)};
}

/// x goes across a row, up to 32 packs to a block, and y down the rows.
inline Grid tile(Queue queue, Matrix matrix) {
  const unsigned lanes = std::min(matrix.packs, 32);
  const unsigned height = block_threads / lanes;
  const unsigned across = divide_up(matrix.packs, lanes);
  const unsigned resident = std::max(queue.multiprocessors * blocks_per_multiprocessor / across, 1U);
  const unsigned down = std::min(divide_up(matrix.rows, height * least_rows_per_thread), resident);
  return {{across, down}, {lanes, height}};
}

inline Grid by_channel(Matrix matrix) { return {dim3(matrix.packs), {pack_width, slices}}; }

__device__ inline int own_pack() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline int first_row() { return blockIdx.y * blockDim.y + threadIdx.y; }
__device__ inline int row_step() { return gridDim.y * blockDim.y; }
__device__ inline int own_channel() { return blockIdx.x * pack_width + threadIdx.x; }

/// Adds up the block's threads. All of them must call it.
__device__ inline void write_partials(const Pack& first, const Pack& second, Matrix matrix, float* partials) {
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
__device__ inline double2 add_partials(Partials partials, int channels) {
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

/// A channel's two sums, of all that a NormGroup adds up.
__device__ inline double2 load_sums(const double* sums, int channel) {
  return {sums[2 * channel], sums[2 * channel + 1]};
}

__device__ inline void store_sums(double* sums, int channel, double2 values) {
  sums[2 * channel] = values.x;
  sums[2 * channel + 1] = values.y;
}

/// Adds up `group_sums` over the group, and returns how many rows they then cover.
inline double sum_over_group(const BatchNorm& norm) {
  norm.group->sum(norm.group_sums, std::size_t{2} * norm.sums.shape.channels);
  return static_cast<double>(norm.sums.rows()) * norm.group->size();
}

}  // namespace trainer::cuda::kernels
