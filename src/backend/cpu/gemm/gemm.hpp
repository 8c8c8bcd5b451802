// One thread's matrix multiplication, on operands in its cache. A and B must be packed for the GemmMethod. C
// is always fp32.
#pragma once

#include "backend/cpu/gemm/gemm_method.hpp"
#include "backend/cpu/runtime/prefetch_queue.hpp"

namespace trainer::cpu {

/// One of the two strides is 1.
struct LeftOperand {
  const float* data = nullptr;
  long row_stride = 0;
  long depth_stride = 0;

  static LeftOperand rows_of(ConstMatrix matrix) { return {matrix.data, matrix.stride, 1}; }
  static LeftOperand columns_of(ConstMatrix matrix) { return {matrix.data, 1, matrix.stride}; }
};

/// Describes C = A B, or with `adds`, C += A B.
struct Gemm {
  GemmMethod method = GemmMethod::fp32;
  Extent size;     ///< The extent of C; its columns are whole cache lines.
  long depth = 0;  ///< The K dimension, before packing.
  LeftOperand a;
  ConstMatrix b;
  Matrix c;
  bool adds = false;
  /// This GEMM prefetches that operand of the next one at an even pace.
  std::span<const float> upcoming;
};

void gemm(const Gemm& args, PrefetchQueue& prefetch);

}  // namespace trainer::cpu
