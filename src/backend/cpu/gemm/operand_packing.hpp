// Converts fp32 values to the operands that gemm() takes. `to` may be `from`. The functions return the
// operand, which with GemmMethod::fp32 is `from` itself.
#pragma once

#include "backend/cpu/gemm/gemm_method.hpp"

namespace trainer::cpu {

/// Packs an operand whose depth runs along each row. The rows must be padded with zeros to whole cache lines.
Matrix pack_rows(GemmMethod method, Matrix from, Extent size, Matrix to);
/// Packs an operand whose depth runs down each column. The columns must be whole cache lines.
Matrix pack_columns(GemmMethod method, Matrix from, Extent size, Matrix to);

}  // namespace trainer::cpu
