#pragma once

#include "backend/cpu/stream/source_sink.hpp"

namespace trainer::cpu {

/// A Source that computes a tensor as it is read: the sum of one or two AffineTensors, optionally through a
/// ReLU. A layer's output and the gradient of its convolution's result both have this form.
class FusedInput final : public Source {
 public:
  /// All tensors must have the same element type. The computed values are rounded to it.
  struct Expression {
    AffineTensor first;
    AffineTensor second;
    bool relu = false;
    /// If this is set, a read with Visit::first also stores the values there.
    Tensor write_back;
  };

  explicit FusedInput(const Expression& expression) : expression_(expression) {}
  explicit FusedInput(const Tensor& tensor) : expression_{{tensor}} {}

  void read(PixelIndices pixels, Interval columns, Matrix to, Visit visit) const override;
  void prefetch(PixelIndices pixels, Interval columns, PrefetchQueue& queue) const override;

 private:
  Expression expression_;
};

}  // namespace trainer::cpu
