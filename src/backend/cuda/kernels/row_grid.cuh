// Batch norm's kernels see a tensor as a matrix with a row for each pixel. A thread keeps one vector of
// channels, whose coefficients stay in registers, and strides over the rows. The blocks that share channels
// form a column of the grid.
#pragma once

#include <algorithm>

#include "backend/cuda/kernels/common.cuh"

namespace trainer::cuda::kernels {

/// The grid is sized to be resident at once, which leaves a thread 128 registers. Only speed depends on that.
constexpr int blocks_per_multiprocessor = 2;
constexpr int min_rows_per_thread = 4;
/// A column is at most this many vectors wide, which in 16 bits is a cache line. Narrow columns are many and
/// short, so the block that finishes a column's sums has little to add up.
constexpr int max_lanes = 8;

/// A thread that reads this many tensors fetches this many rows at once, which is 96 or 128 bytes.
template <typename T, int Tensors>
constexpr int rows_in_flight = 128 / (Tensors * sizeof(Words<T>));

struct MatrixShape {
  int rows;
  int vectors;  ///< The number of channel vectors in a row

  __host__ __device__ int channels() const { return vectors * vector_width; }
};

inline MatrixShape matrix_shape(const Tensor& tensor) {
  return {tensor.rows(), tensor.shape.channels / vector_width};
}

/// Returns a grid with a thread for each vector. In it x goes across a row, and y goes down the rows.
inline Grid vector_grid(MatrixShape matrix) {
  const unsigned lanes = std::min(matrix.vectors, max_lanes);
  const unsigned height = block_threads / lanes;
  return {{divide_up(matrix.vectors, lanes), divide_up(matrix.rows, height)}, {lanes, height}};
}

/// Returns a vector_grid() that is cut short, so that each thread has several rows.
inline Grid row_grid(Queue queue, MatrixShape matrix) {
  Grid grid = vector_grid(matrix);
  const unsigned resident = std::max(queue.multiprocessors * blocks_per_multiprocessor / grid.blocks.x, 1U);
  grid.blocks.y = std::min(divide_up(grid.blocks.y, min_rows_per_thread), resident);
  return grid;
}

__device__ inline int own_vector() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline int first_row() { return blockIdx.y * blockDim.y + threadIdx.y; }

__device__ inline StridedRange own_rows(MatrixShape matrix) {
  return {first_row(), matrix.rows, static_cast<int>(gridDim.y * blockDim.y)};
}

/// Returns the index of this thread's vector in a row.
__device__ inline int vector_index(MatrixShape matrix, int row) {
  return row * matrix.vectors + own_vector();
}

/// A ReLU mask has a byte for each vector, as [column][row][lane], so that a warp's bytes are contiguous.
__device__ inline unsigned mask_index(MatrixShape matrix, int row) {
  return (blockIdx.x * matrix.rows + row) * blockDim.x + threadIdx.x;
}

}  // namespace trainer::cuda::kernels
