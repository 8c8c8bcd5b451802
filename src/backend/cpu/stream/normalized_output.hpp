#pragma once

#include "backend/cpu/stream/source_sink.hpp"

namespace trainer::cpu {

/// A Sink that turns a convolution's result into its layer's output, for a batch norm whose factors are known
/// beforehand. The result itself is never stored.
class NormalizedOutput final : public Sink {
 public:
  /// All tensors must have the same element type and size.
  struct Epilogue {
    /// The tensor receives the output, and the factors apply to the result.
    AffineTensor target;
    AffineTensor residual;
    bool relu = false;
  };

  /// Says where apply() puts the output.
  struct Destinations {
    bool to_tensor = false;
    bool to_matrix = false;
  };

  explicit NormalizedOutput(const Epilogue& epilogue) : epilogue_(epilogue) {}

  void write(PixelIndices pixels, Interval columns, Matrix from, long /*slot*/) const override {
    apply(pixels, columns, from, {.to_tensor = true});
  }
  void prefetch(PixelIndices pixels, Interval columns, PrefetchQueue& queue) const override {
    queue.add(epilogue_.residual.tensor, pixels, columns);
    if (!epilogue_.target.tensor.bypasses_cache) queue.add(epilogue_.target.tensor, pixels, columns);
  }

  void apply(PixelIndices pixels, Interval columns, Matrix values, Destinations destinations) const;

 private:
  Epilogue epilogue_;
};

}  // namespace trainer::cpu
