#pragma once

#include <array>

#include "backend/cpu/runtime/matrix.hpp"

namespace trainer::cpu {

/// The memory that a thread will need next. A GEMM prefetches it in bursts of a few cache lines between its
/// multiplications, which hides the traffic behind the arithmetic.
class PrefetchQueue {
 public:
  static constexpr long line_bytes = cache_line_floats * sizeof(float);
  static constexpr long burst_bytes = 4 * line_bytes;

  /// Whatever does not fit in the queue is left to the hardware prefetcher.
  void add(const Tensor& tensor, PixelIndices pixels, Interval columns) {
    if (!tensor) return;
    const std::byte* const first = tensor.at(0, columns.begin);
    const long bytes = columns.size * bytes_of(tensor.type), stride = tensor.channels * bytes_of(tensor.type);
    for (const long pixel : pixels) {
      if (pixel != no_pixel) add_row(first + pixel * stride, bytes);
    }
  }

  void add(ConstMatrix matrix, Extent size) {
    for (long row = 0; row < size.rows; ++row) {
      add_row(reinterpret_cast<const std::byte*>(matrix.data + row * matrix.stride),
              size.columns * sizeof(float));
    }
  }

  /// Empties the queue. The memory that is added next will be needed after this many `multiplications`.
  void restart(long multiplications = 0) {
    next_ = end_ = bursts_.begin();
    multiplications_ = multiplications;
  }

  /// Returns the pace that empties the queue just in time. A faster pace would stall the GEMM, since a core
  /// can have only a few cache misses outstanding.
  long multiplications_per_burst() const {
    return multiplications_ / std::max<long>(end_ - bursts_.begin(), 1);
  }

  /// Prefetches into the second-level cache.
  [[gnu::always_inline]] static void fetch_line(const std::byte* line) { __builtin_prefetch(line, 0, 2); }

  [[gnu::always_inline]] void fetch_burst() {
    if (next_ == end_) return;
    const std::byte* const burst = *next_++;
    for (long offset = 0; offset < burst_bytes; offset += line_bytes) fetch_line(burst + offset);
  }

  void fetch_all() {
    while (next_ != end_) fetch_burst();
  }

 private:
  using Bursts = std::array<const std::byte*, 4096>;

  void add_row(const std::byte* row, long bytes) {
    auto end = end_;
    for (long offset = 0; offset < bytes && end != bursts_.end(); offset += burst_bytes) {
      *end++ = row + offset;
    }
    end_ = end;
  }

  Bursts bursts_;
  Bursts::iterator next_ = bursts_.begin();
  Bursts::iterator end_ = bursts_.begin();
  long multiplications_ = 0;
};

}  // namespace trainer::cpu
