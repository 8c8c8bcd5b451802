// Muon (Jordan et al., 2024) steps along each filter's momentum with its singular values moved towards 1.
// This is the part that the back ends share: which products do that, and which rank computes which filter.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "backend/plan.hpp"

namespace trainer::muon {

/// The momentum is divided by its Frobenius norm, but by no less than this, as in PyTorch.
inline constexpr float least_norm = 1e-7F;

/// The matrices of one filter. The first four are symmetric, with the filter's shorter side.
enum class Operand { gram, polynomial, transform, spare, momentum };
inline constexpr int symmetric_operands = 4;

/// Describes result = alpha * left * right + beta * left + diagonal * I, in symmetric matrices that commute.
struct Product {
  Operand result, left, right;
  float alpha = 1;
  float beta = 0;
  float diagonal = 0;
};

/// Returns the products that turn Operand::gram into Operand::transform. With X as the normalised momentum,
/// transposed if it is tall, gram is X X^T, and transform * X is the direction.
///
/// That equals torch.optim.Muon's Newton-Schulz iteration with ns_steps=3. Iterating on the Gram matrix takes
/// a third of the arithmetic, but each further step would magnify its rounding twelvefold.
std::vector<Product> newton_schulz_products();

/// A filter as a matrix, with a row for each output channel.
struct Filter {
  Range range;
  int rows = 0;
  int columns = 0;
  bool is_own = false;     ///< Whether this rank computes its direction
  std::size_t offset = 0;  ///< Its place among the directions of all ranks

  int side() const { return std::min(rows, columns); }
  bool is_tall() const { return rows > columns; }
  /// Returns the factor that gives the direction the size of AdamW's, so that one rate and decay serve both.
  float direction_scale() const;
};

/// The directions are an array with an equal share for each owner in the Plan's MuonGroup.
struct Layout {
  /// Every filter starts on a multiple of this many elements, which cuBLASLt's fastest kernels need.
  static constexpr std::size_t alignment = 128;

  /// It has no filters unless the plan uses Muon.
  explicit Layout(const Plan& plan);

  static std::size_t aligned(std::size_t size) { return (size + alignment - 1) / alignment * alignment; }

  /// They are sorted by side and shape, so an owner's filters of one shape lie evenly spaced in its share.
  std::vector<Filter> filters;
  std::size_t share_size = 0;
  std::size_t size = 0;
};

}  // namespace trainer::muon
