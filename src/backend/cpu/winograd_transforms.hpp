#pragma once

#include "backend/cpu/matrix.hpp"

namespace trainer::cpu {

/// A block is m x m output pixels, and its transform has (m + 2)^2 points.
enum class Transform {
  input,            ///< B^T d B: from the block with a border of one pixel to points
  output_gradient,  ///< A dY A^T: from the block to points
  filter,           ///< G g G^T: from nine taps to points
  output,           ///< A^T M A: from points to the block
  filter_gradient,  ///< G^T dU G: from points to nine taps
};

/// Each matrix has a row for each element of its square. `side` is m: 2, 4 or 5. `columns` are whole lines.
void transform(Transform which, long side, ConstMatrix from, long columns, Matrix to);

}  // namespace trainer::cpu
