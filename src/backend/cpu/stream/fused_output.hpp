#pragma once

#include "backend/cpu/stream/partial_sums.hpp"
#include "backend/cpu/stream/source_sink.hpp"

namespace trainer::cpu {

/// A Sink that writes a result to a tensor, and takes batch norm's sums while the values are in cache.
class FusedOutput final : public Sink {
 public:
  enum class Accumulate {
    no,           ///< The values replace the target's contents.
    yes,          ///< The values are added to the target's contents.
    onto_summed,  ///< They are added to contents that have passed the ReLU mask and are in the sums.
  };

  /// All tensors must have the same element type and size.
  struct Epilogue {
    Tensor target;
    Accumulate accumulate = Accumulate::no;
    /// If this is set, it receives the sums of the values and of their products with `standardized`. Without
    /// `standardized`, the second sums are those of the squared values.
    PartialSums* sums = nullptr;
    /// Setting this marks the values as a gradient, and requires `sums`.
    AffineTensor standardized;
    /// If this is set, a gradient is zeroed wherever this tensor is not positive.
    AffineTensor relu_mask;
  };

  explicit FusedOutput(const Epilogue& epilogue) : epilogue_(epilogue) {}

  void write(PixelIndices pixels, Interval columns, Matrix from, long slot) const override;
  void prefetch(PixelIndices pixels, Interval columns, PrefetchQueue& queue) const override;
  bool needs_zeros() const override { return epilogue_.accumulate != Accumulate::onto_summed; }

 private:
  Epilogue epilogue_;
};

}  // namespace trainer::cpu
