// These functions need no padding or alignment. `size` is the extent of `from`.
#pragma once

#include "backend/cpu/runtime/matrix.hpp"

namespace trainer::cpu {

/// Computes to = from, or with `add`, to += from.
void copy_matrix(ConstMatrix from, Extent size, Matrix to, bool add = false);
void transpose_matrix(ConstMatrix from, Extent size, Matrix to);

}  // namespace trainer::cpu
