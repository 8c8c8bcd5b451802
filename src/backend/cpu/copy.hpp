// Both take any size, which is that of `from`.
#pragma once

#include "backend/cpu/matrix.hpp"

namespace trainer::cpu {

/// to = from, or to += from.
void copy_matrix(ConstMatrix from, Extent size, Matrix to, bool add = false);
void transpose_matrix(ConstMatrix from, Extent size, Matrix to);

}  // namespace trainer::cpu
