#pragma once

#include "backend/cpu/convolution.hpp"

namespace trainer::cpu {

/// A filter as the right operand of products, copied into panels that the whole team reads.
class PackedFilter {
 public:
  /// What one product takes of it: a span of the channels that one tap sees.
  struct Slab {
    long tap = 0;
    Span depth;
  };
  /// result = values x slab, or result += that.
  struct Task {
    Matrix values;  ///< In fp32. In bf16 they are overwritten
    long rows = 0;
    Slab slab;
    Span columns;
    Matrix result;
    bool adds = false;
    Slab next;  ///< Of the task after this, to be fetched
  };

  PackedFilter(Workers& workers, const ConvShape& shape, Direction direction);

  Extent extent() const { return shape_.extent(direction_); }

  /// Comes first, whenever the filter has changed.
  void pack(const float* filter) const;
  void multiply(const Task& task, Prefetch& prefetch) const;

 private:
  Matrix panel(Slab slab, long column) const;

  const Workers& workers_;
  Type type_;
  Direction direction_;
  FilterShape shape_;
  PanelLayout layout_;
};

}  // namespace trainer::cpu
