// The kernels of Optimizer. Their ranges are whole cache lines.
#pragma once

#include <cstddef>

#include "backend/cpu/layers/flat_buffers.hpp"
#include "backend/cpu/runtime/matrix.hpp"
#include "backend/update_rule.hpp"

namespace trainer::cpu {

/// `factor` is LARS's scaling of the gradient, or 1 without LARS.
void sgd_update(Range range, const UpdateRule& rule, float factor, FlatBuffers buffers);

void adamw_update(Range range, const UpdateRule& rule, FlatBuffers buffers);

/// Moves Muon's momentum, and stores what is to be orthogonalised in `result`, unless that is null.
void muon_momentum(Range range, const UpdateRule& rule, FlatBuffers buffers, float* result);
/// `direction` starts at the range's first element.
void muon_update(Range range, const UpdateRule& rule, const Tensor& direction, float direction_scale,
                 FlatBuffers buffers);

/// Sums in double precision and in a fixed order, so that ranks with different vector widths agree to the
/// bit.
double sum_squares(const float* values, std::size_t count);

}  // namespace trainer::cpu
