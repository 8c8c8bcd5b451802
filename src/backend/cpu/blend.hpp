#pragma once

#include "backend/cpu/streams.hpp"

namespace trainer::cpu {

/// A tensor that is worked out as it is read: one or two Terms, added, perhaps through ReLU. Both a layer's
/// output and the gradient of its convolution have this form.
class Blend final : public Source {
 public:
  /// All tensors have one type, to which the values are rounded.
  struct Formula {
    Term first;
    Term second;
    bool relu = false;
    Tensor kept;  ///< If set, Visit::first stores the values there
  };

  explicit Blend(const Formula& formula) : formula_(formula) {}
  explicit Blend(const Tensor& tensor) : formula_{{tensor}} {}

  void read(Pixels pixels, Span columns, Matrix to, Visit visit) const override;
  void prefetch(Pixels pixels, Span columns, Prefetch& list) const override;

 private:
  Formula formula_;
};

}  // namespace trainer::cpu
