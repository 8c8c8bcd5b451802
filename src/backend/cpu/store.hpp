#pragma once

#include "backend/cpu/partials.hpp"
#include "backend/cpu/streams.hpp"

namespace trainer::cpu {

/// Writes a result to a tensor, and takes batch norm's sums while the values are in cache.
class Store final : public Sink {
 public:
  /// All tensors have one type.
  struct Recipe {
    Tensor target;
    bool adds = false;  ///< To what the target holds
    Term gate;          ///< If set, a value is zeroed unless this is positive, as behind a ReLU
    /// If set, it gets the sums of the values and of their products with `partner`, or else with themselves.
    Partials* sums = nullptr;
    Term partner;
  };

  explicit Store(const Recipe& recipe) : recipe_(recipe) {}

  void write(Pixels pixels, Span columns, Matrix from, long part) const override;
  void prefetch(Pixels pixels, Span columns, Prefetch& list) const override;

 private:
  Recipe recipe_;
};

}  // namespace trainer::cpu
