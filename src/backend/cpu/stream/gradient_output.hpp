#pragma once

#include "backend/cpu/stream/partial_sums.hpp"
#include "backend/cpu/stream/source_sink.hpp"

namespace trainer::cpu {

/// A Sink for the gradient of a layer's output. It passes the values back through the layer's ReLU, and takes
/// batch norm's sums while they are in cache.
class GradientOutput final : public Sink {
 public:
  enum class Store {
    replace,        ///< The values replace the target's contents.
    add,            ///< The values are added to the target's contents.
    add_to_summed,  ///< They are added to contents that have passed the ReLU mask and are in the sums.
    nothing,        ///< The values are the target's contents already, and only their sums are wanted.
  };

  /// All tensors must have the same element type and size.
  struct Epilogue {
    Tensor target;
    Store store = Store::replace;
    /// If this is set, it receives the sums of the values, and of their products with `standardized` if that
    /// is set too.
    PartialSums* sums = nullptr;
    AffineTensor standardized;
    /// If this is set, the gradient is zeroed wherever this tensor is not positive.
    AffineTensor relu_mask;

    bool adds() const { return store == Store::add || store == Store::add_to_summed; }
    bool bypasses_cache() const { return store == Store::replace && target.bypasses_cache; }
  };

  explicit GradientOutput(const Epilogue& epilogue) : epilogue_(epilogue) {}

  void write(PixelIndices pixels, Interval columns, Matrix from, long slot) const override;
  void prefetch(PixelIndices pixels, Interval columns, PrefetchQueue& queue) const override {
    if (!epilogue_.bypasses_cache()) queue.add(epilogue_.target, pixels, columns);
    queue.add(epilogue_.standardized.tensor, pixels, columns);
    if (epilogue_.relu_mask.tensor.data != epilogue_.standardized.tensor.data) {
      queue.add(epilogue_.relu_mask.tensor, pixels, columns);
    }
  }
  void finish_task(const TileGrid& grid, long task) const override {
    if (epilogue_.sums != nullptr) epilogue_.sums->finish_task(grid, task);
  }
  bool needs_zeros() const override { return epilogue_.store != Store::add_to_summed; }

 private:
  Epilogue epilogue_;
};

}  // namespace trainer::cpu
