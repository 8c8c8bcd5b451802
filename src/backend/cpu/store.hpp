#pragma once

#include "backend/cpu/partials.hpp"
#include "backend/cpu/streams.hpp"

namespace trainer::cpu {

/// Writes a result to a tensor, and takes batch norm's sums while the values are in cache.
class Store final : public Sink {
 public:
  /// To what the target holds, which may already have passed the gate and be in the sums.
  enum class Adds { no, yes, to_summed };

  /// All tensors have one type and size.
  struct Recipe {
    Tensor target;
    Adds adds = Adds::no;
    /// If set, it gets the sums of the values and of their products with `partner`, or else with themselves.
    Partials* sums = nullptr;
    Term partner;
    Term gate;  ///< With a partner: a value is zeroed unless this is positive, as behind a ReLU
  };

  explicit Store(const Recipe& recipe) : recipe_(recipe) {}

  void write(Pixels pixels, Span columns, Matrix from, long part) const override;
  void prefetch(Pixels pixels, Span columns, Prefetch& list) const override;
  bool needs_zeros() const override { return recipe_.adds != Adds::to_summed; }

 private:
  Recipe recipe_;
};

}  // namespace trainer::cpu
