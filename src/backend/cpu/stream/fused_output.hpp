#pragma once

#include "backend/cpu/stream/partial_sums.hpp"
#include "backend/cpu/stream/source_sink.hpp"

namespace trainer::cpu {

/// A Sink that writes a result to a tensor, and takes batch norm's sums while the values are in cache.
class FusedOutput final : public Sink {
 public:
  /// If `sums` is set, it receives the sums of the values and of their squares.
  explicit FusedOutput(const Tensor& target, PartialSums* sums = nullptr) : target_(target), sums_(sums) {}

  void write(PixelIndices pixels, Interval columns, Matrix from, long slot) const override;
  void prefetch(PixelIndices pixels, Interval columns, PrefetchQueue& queue) const override {
    if (!target_.bypasses_cache) queue.add(target_, pixels, columns);
  }
  void finish_task(const TileGrid& grid, long task) const override {
    if (sums_ != nullptr) sums_->finish_task(grid, task);
  }

 private:
  Tensor target_;
  PartialSums* sums_;
};

}  // namespace trainer::cpu
