// One thread's matrix multiplication, on operands in its cache. The depth is the K dimension. In bf16 each
// element of A and B is a pair of neighbours along the depth, stored in one float's space. C is always fp32.
#pragma once

#include "backend/cpu/runtime/prefetch_queue.hpp"

namespace trainer::cpu {

struct LeftOperand {
  const float* data = nullptr;
  long row_stride = 0;
  long depth_stride = 0;

  static LeftOperand rows_of(Matrix matrix) { return {matrix.data, matrix.stride, 1}; }
  static LeftOperand columns_of(Matrix matrix) { return {matrix.data, 1, matrix.stride}; }
};

/// Describes C = A B, or with `adds`, C += A B.
struct Gemm {
  ElementType type = ElementType::fp32;
  Extent size;     ///< The extent of C; its columns are whole cache lines.
  long depth = 0;  ///< The depth in elements, which are pairs in bf16.
  LeftOperand a;
  ConstMatrix b;
  Matrix c;
  bool adds = false;
  /// This GEMM prefetches that operand of the next one at an even pace.
  std::span<const float> upcoming;
};

void gemm(const Gemm& args, PrefetchQueue& prefetch);

}  // namespace trainer::cpu
