// Batch norm is fused with its residual and ReLU in both directions. Memory bandwidth is the limit, so each
// direction reads the tensor only twice: once for two sums by channel, and once to apply the coefficients
// that they give.
//
// A thread keeps one vector of channels, whose coefficients stay in registers, and strides over the rows.
// Sums go from the last row to the first and the second pass goes back, so each starts on what the kernel
// before it left in the L2 cache.
//
// In a NormGroup the small kernel between the two passes is split in two, and the ranks add up their sums
// between the halves.
#pragma once

#include <algorithm>

#include "backend/cuda/kernels/common.cuh"

namespace trainer::cuda::kernels {

/// All blocks are resident at once, which leaves a thread 64 registers.
constexpr int blocks_per_multiprocessor = 4;
constexpr int min_rows_per_thread = 4;
/// The second stage of a sum gives each channel this many threads.
constexpr int threads_per_channel = block_threads / vector_width;

struct MatrixShape {
  int rows;
  int vectors;  ///< The number of channel vectors in a row

  __host__ __device__ int channels() const { return vectors * vector_width; }
};

/// Forward computes output = gain * x + offset, where x is the convolution's output. Backward computes x's
/// gradient as gain * output's gradient + slope * x + intercept.
struct Coefficients {
  float *mean, *inverse_deviation, *gain, *offset, *slope, *intercept;
};

/// The first stage's two sums, as [chunk of rows][2][channel].
struct PartialSums {
  float* sums;
  int chunks;
};

inline MatrixShape matrix_shape(const Tensor& tensor) {
  return {tensor.rows(), tensor.shape.channels / vector_width};
}

inline Coefficients coefficients_of(const BatchNorm& norm) {
  const auto row = [&](int i) { return norm.coefficients + i * norm.conv_output.shape.channels; };
  return {row(0), row(1), row(2), row(3), row(4), row(5)};
}

/// In this grid x goes across a row, with up to 32 vectors to a block, and y goes down the rows.
inline Grid row_grid(Queue queue, MatrixShape matrix) {
  const unsigned lanes = std::min(matrix.vectors, 32);
  const unsigned height = block_threads / lanes;
  const unsigned across = divide_up(matrix.vectors, lanes);
  const unsigned resident = std::max(queue.multiprocessors * blocks_per_multiprocessor / across, 1U);
  const unsigned down = std::min(divide_up(matrix.rows, height * min_rows_per_thread), resident);
  return {{across, down}, {lanes, height}};
}

inline Grid channel_grid(MatrixShape matrix) {
  return {dim3(matrix.vectors), {vector_width, threads_per_channel}};
}

__device__ inline int own_vector() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline int first_row() { return blockIdx.y * blockDim.y + threadIdx.y; }
__device__ inline int row_step() { return gridDim.y * blockDim.y; }
__device__ inline int own_channel() { return blockIdx.x * vector_width + threadIdx.x; }

/// Adds up the sums of the block's threads. All of them must call it.
__device__ inline void write_partials(const ChannelVector& first, const ChannelVector& second,
                                      MatrixShape matrix, float* partials) {
  __shared__ float shared[2 * vector_width][block_threads];
  const int lanes = blockDim.x;
  const int thread = threadIdx.y * lanes + threadIdx.x;
  for (int i = 0; i < vector_width; ++i) {
    shared[i][thread] = first[i];
    shared[vector_width + i][thread] = second[i];
  }
  __syncthreads();
  for (int item = thread; item < 2 * vector_width * lanes; item += lanes * blockDim.y) {
    const int value = item / lanes;
    const int lane = item % lanes;
    const int vector = blockIdx.x * lanes + lane;
    if (vector >= matrix.vectors) continue;
    float sum = 0;
    for (unsigned y = 0; y < blockDim.y; ++y) sum += shared[value][y * lanes + lane];
    const int row = 2 * blockIdx.y + value / vector_width;
    partials[row * matrix.channels() + vector * vector_width + value % vector_width] = sum;
  }
}

/// Every thread of a channel_grid() must call this. Those with y = 0 get their channel's two sums.
__device__ inline double2 add_partials(PartialSums partials, int channels) {
  __shared__ double2 shared[threads_per_channel][vector_width];
  double2 sums{0, 0};
#pragma unroll 4
  for (int chunk = threadIdx.y; chunk < partials.chunks; chunk += threads_per_channel) {
    sums.x += partials.sums[2 * chunk * channels + own_channel()];
    sums.y += partials.sums[(2 * chunk + 1) * channels + own_channel()];
  }
  shared[threadIdx.y][threadIdx.x] = sums;
  __syncthreads();
  for (int slice = 1; threadIdx.y == 0 && slice < threads_per_channel; ++slice) {
    sums.x += shared[slice][threadIdx.x].x;
    sums.y += shared[slice][threadIdx.x].y;
  }
  return sums;
}

/// Loads one channel's two sums from the buffer that a NormGroup adds up.
__device__ inline double2 load_sums(const double* sums, int channel) {
  return {sums[2 * channel], sums[2 * channel + 1]};
}

__device__ inline void store_sums(double* sums, int channel, double2 values) {
  sums[2 * channel] = values.x;
  sums[2 * channel + 1] = values.y;
}

/// Adds up `group_sums` over the group, and returns how many rows they then cover.
inline double sum_over_group(const BatchNorm& norm) {
  norm.group->sum(norm.group_sums, std::size_t{2} * norm.conv_output.shape.channels);
  return static_cast<double>(norm.conv_output.rows()) * norm.group->size();
}

}  // namespace trainer::cuda::kernels
