#pragma once

#include <array>

#include "backend/cpu/matrix.hpp"

namespace trainer::cpu {

/// Memory that a thread will need next. A product fetches it a few lines at a time between its
/// multiplications, which hides the traffic behind the arithmetic.
class Prefetch {
 public:
  static constexpr long run_bytes = 256;

  /// What does not fit in the list is left to the hardware.
  void add(const void* first, long bytes) {
    for (long offset = 0; offset < bytes && end_ != runs_.end(); offset += run_bytes) {
      *end_++ = static_cast<const std::byte*>(first) + offset;
    }
  }

  void add(const Tensor& tensor, Pixels pixels, Span columns) {
    if (!tensor) return;
    for (const long pixel : pixels) {
      if (pixel != no_pixel) add(tensor.at(pixel, columns.begin), columns.size * bytes_of(tensor.type));
    }
  }

  void clear() { next_ = end_ = runs_.begin(); }

  /// Into the second-level cache.
  [[gnu::always_inline]] void fetch_one() {
    if (next_ == end_) return;
    const std::byte* const run = *next_++;
    for (long offset = 0; offset < run_bytes; offset += 64) __builtin_prefetch(run + offset, 0, 2);
  }

 private:
  using Runs = std::array<const std::byte*, 2048>;

  Runs runs_;
  Runs::iterator next_ = runs_.begin();
  Runs::iterator end_ = runs_.begin();
};

}  // namespace trainer::cpu
