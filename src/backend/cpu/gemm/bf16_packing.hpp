// Converts fp32 values, in place, to the bf16 pairs that gemm() takes. With ElementType::fp32 nothing
// changes.
#pragma once

#include "backend/cpu/runtime/matrix.hpp"

namespace trainer::cpu {

/// Returns how many elements of a packed operand hold `depth` values.
constexpr long packed_depth(long depth, ElementType type) {
  return type == ElementType::bf16 ? ceil_div(depth, 2) : depth;
}

/// Packs an operand whose depth runs along each row.
Matrix pack_bf16_rows(ElementType type, Matrix values, Extent size);
/// Packs an operand whose depth runs down each column.
Matrix pack_bf16_columns(ElementType type, Matrix values, Extent size);

}  // namespace trainer::cpu
