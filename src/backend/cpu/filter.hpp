// Between a filter in a flat buffer, [output][tap][input], and the padded matrices of products.
#pragma once

#include "backend/cpu/product.hpp"

namespace trainer::cpu {

/// Forward, a product sums over the inputs; backward, over the outputs.
enum class Direction { forward, backward };

struct FilterShape {
  long outputs = 0;
  long taps = 0;
  long inputs = 0;

  long size() const { return outputs * taps * inputs; }
  /// Of one tap as a right operand.
  Extent extent(Direction direction) const {
    return direction == Direction::forward ? Extent{padded(inputs), padded(outputs)}
                                           : Extent{padded(outputs), padded(inputs)};
  }
};

/// A tile, in whole lines, of one tap as a right operand.
void read_filter(const FilterShape& shape, const float* filter, long tap, Direction direction, Tile tile,
                 Matrix to);

/// What read_filter() would read. Backward, that is also what write_filter() would write.
void prefetch_filter(const FilterShape& shape, const float* filter, long tap, Direction direction, Tile tile,
                     Prefetch& list);

/// Stores or adds a tile of one tap, with a row for each output. Its padding is dropped.
void write_filter(const FilterShape& shape, Matrix from, long tap, Tile tile, float* filter, bool add);

/// Right operands, one for each tap or Winograd point, as [plane][panel][depth][panel_floats]. A product
/// then reads straight through memory.
class PanelLayout {
 public:
  PanelLayout(Type type, long planes, Extent extent)
      : type_(type),
        planes_(planes),
        panel_stride_(elements_in(extent.rows, type) * panel_floats),
        plane_stride_(Matrix::stride_for(ceil_div(extent.columns, panel_floats) * panel_stride_)) {}

  long floats() const { return planes_ * plane_stride_; }
  long plane_stride() const { return plane_stride_; }

  /// The rest of the panel, from that depth and column on.
  Matrix panel(float* memory, long plane, long depth, long column) const {
    return {memory + plane * plane_stride_ + column / panel_floats * panel_stride_ +
                elements_in(depth, type_) * panel_floats + column % panel_floats,
            panel_floats};
  }

 private:
  Type type_;
  long planes_;
  long panel_stride_;
  long plane_stride_;
};

}  // namespace trainer::cpu
