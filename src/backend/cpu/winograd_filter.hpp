#pragma once

#include "backend/cpu/winograd_blocks.hpp"

namespace trainer::cpu {

/// A filter's transform, as the right operand of each point's product.
///
/// It is up to 5.4 times the filter's size. For many blocks it is stored once for the team. For few, that
/// trip through memory would take longer than the products, so a thread transforms each panel as it needs it.
class WinogradFilter {
 public:
  WinogradFilter(Workers& workers, const FilterShape& shape, Direction direction, const Blocks& blocks);

  bool is_stored() const { return is_stored_; }
  Extent extent() const { return shape_.extent(direction_); }
  /// How much of it a thread should multiply by at a time.
  Extent largest_step() const { return is_stored_ ? Extent{128, 256} : Extent{64, 128}; }
  /// Of getting a panel, in rows of the product that uses it.
  long cost_in_rows() const { return is_stored_ ? stored_filter_cost : 8; }
  long work_floats() const;

  /// Comes first, whenever the filter has changed.
  void prepare(const float* filter) const;
  /// For a tile within one panel. It may lie in `work`, which has room for work_floats().
  Planes panel(const float* filter, Tile tile, float* work) const;
  /// What panel() would have to transform.
  void prefetch(const float* filter, Tile tile, Prefetch& list) const;

 private:
  /// The tile's rows lie back to back in each plane.
  void transform_tile(const float* filter, Tile tile, float* work, Planes to) const;
  Planes stored(Tile tile) const;

  const Workers& workers_;
  FilterShape shape_;
  Direction direction_;
  long side_;
  long points_;
  bool is_stored_;
  PanelLayout layout_;
};

}  // namespace trainer::cpu
