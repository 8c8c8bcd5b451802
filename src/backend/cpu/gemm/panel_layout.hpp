#pragma once

#include "backend/cpu/gemm/gemm_method.hpp"

namespace trainer::cpu {

/// The layout [plane][panel][depth][panel_floats] of packed right operands, which lets a GEMM read straight
/// through memory. There is a plane for each tap or Winograd point.
class PanelLayout {
 public:
  /// Each part of `depth` is packed by itself.
  PanelLayout(GemmMethod method, long planes, Partition depth, long columns)
      : method_(method),
        planes_(planes),
        depth_(depth),
        panel_stride_(depth.count() * packed_depth(depth.size, method) * panel_floats),
        plane_stride_(Matrix::stride_for(ceil_div(columns, panel_floats) * panel_stride_)) {}

  long floats() const { return planes_ * plane_stride_; }
  long plane_stride() const { return plane_stride_; }

  /// Returns the part of a panel that starts at `depth` and `column`. Only in GemmMethod::fp32 may `depth`
  /// lie within a part.
  Matrix panel(float* memory, long plane, long depth, long column) const {
    const long row = depth / depth_.size * packed_depth(depth_.size, method_) + depth % depth_.size;
    return {memory + plane * plane_stride_ + column / panel_floats * panel_stride_ + row * panel_floats +
                column % panel_floats,
            panel_floats};
  }

 private:
  GemmMethod method_;
  long planes_;
  Partition depth_;
  long panel_stride_;
  long plane_stride_;
};

}  // namespace trainer::cpu
