#pragma once

#include "backend/cpu/gemm/filter_tiles.hpp"
#include "backend/cpu/gemm/panel_layout.hpp"
#include "backend/cpu/runtime/thread_team.hpp"

namespace trainer::cpu {

/// A filter as the right operand of GEMMs, packed into panels that all threads read.
class PackedFilter {
 public:
  /// The part of the filter that one GEMM uses: an interval of one tap's channels.
  struct DepthSlice {
    long tap = 0;
    Interval depth;
  };
  /// multiply() computes result = values x slice, or with `adds`, result += values x slice.
  struct Operands {
    Matrix values;  ///< fp32 values, which bf16 packing overwrites.
    long rows = 0;
    DepthSlice slice;
    Interval columns;
    Matrix result;
    bool adds = false;
    DepthSlice next;  ///< The slice to prefetch for the next call.
  };

  PackedFilter(ThreadTeam& team, const FilterShape& shape, ElementType type, Direction direction);

  Extent extent() const { return shape_.extent(direction_); }

  /// Call this before multiply() whenever the filter has changed.
  void pack(const float* filter) const;
  void multiply(const Operands& operands, PrefetchQueue& prefetch) const;

 private:
  Matrix panel(DepthSlice slice, long column) const;

  const ThreadTeam& team_;
  ElementType type_;
  Direction direction_;
  FilterShape shape_;
  PanelLayout layout_;
};

}  // namespace trainer::cpu
