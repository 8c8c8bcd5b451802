// One thread's matrix product on operands in its cache. In bf16 each element of A and B is a pair of
// neighbours along the depth, in the place of one float; C is always fp32.
#pragma once

#include "backend/cpu/prefetch.hpp"

namespace trainer::cpu {

struct LeftOperand {
  const float* data = nullptr;
  long row_stride = 0;
  long depth_stride = 0;

  static LeftOperand rows_of(Matrix matrix) { return {matrix.data, matrix.stride, 1}; }
  static LeftOperand columns_of(Matrix matrix) { return {matrix.data, 1, matrix.stride}; }
};

/// C = A B, or C += A B.
struct Product {
  Type type = Type::fp32;
  Extent size;     ///< Of C. Its columns are whole lines
  long depth = 0;  ///< In pairs, for bf16
  LeftOperand a;
  ConstMatrix b;
  Matrix c;
  bool adds = false;
  /// An operand of the next product, which this one fetches at an even pace.
  std::span<const float> upcoming;
};

void multiply(const Product& product, Prefetch& prefetch);

/// How many elements of an operand `depth` values take.
constexpr long elements_in(long depth, Type type) { return type == Type::bf16 ? ceil_div(depth, 2) : depth; }

// These turn fp32 values into an operand of `type`, in place.

/// The depth runs along each row.
Matrix deep_rows(Type type, Matrix values, Extent size);
/// The depth runs down each column.
Matrix deep_columns(Type type, Matrix values, Extent size);

}  // namespace trainer::cpu
