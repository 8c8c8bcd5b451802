#pragma once

#include "backend/cpu/gemm/bf16_packing.hpp"

namespace trainer::cpu {

/// The layout [plane][panel][depth][panel_floats] of packed right operands, which lets a GEMM read straight
/// through memory. There is a plane for each tap or Winograd point.
class PanelLayout {
 public:
  PanelLayout(ElementType type, long planes, Extent extent)
      : type_(type),
        planes_(planes),
        panel_stride_(packed_depth(extent.rows, type) * panel_floats),
        plane_stride_(Matrix::stride_for(ceil_div(extent.columns, panel_floats) * panel_stride_)) {}

  long floats() const { return planes_ * plane_stride_; }
  long plane_stride() const { return plane_stride_; }

  /// Returns the part of a panel that starts at `depth` and `column`.
  Matrix panel(float* memory, long plane, long depth, long column) const {
    return {memory + plane * plane_stride_ + column / panel_floats * panel_stride_ +
                packed_depth(depth, type_) * panel_floats + column % panel_floats,
            panel_floats};
  }

 private:
  ElementType type_;
  long planes_;
  long panel_stride_;
  long plane_stride_;
};

}  // namespace trainer::cpu
