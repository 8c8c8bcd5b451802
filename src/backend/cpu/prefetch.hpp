#pragma once

#include <array>

#include "backend/cpu/matrix.hpp"

namespace trainer::cpu {

/// Memory that a thread will need next. A product fetches it a few lines at a time between its
/// multiplications, which hides the traffic behind the arithmetic.
class Prefetch {
 public:
  static constexpr long line_bytes = line_floats * sizeof(float);
  static constexpr long run_bytes = 4 * line_bytes;

  /// What does not fit in the list is left to the hardware.
  void add(const Tensor& tensor, Pixels pixels, Span columns) {
    if (!tensor) return;
    const std::byte* const first = tensor.at(0, columns.begin);
    const long bytes = columns.size * bytes_of(tensor.type), stride = tensor.channels * bytes_of(tensor.type);
    for (const long pixel : pixels) {
      if (pixel != no_pixel) add_row(first + pixel * stride, bytes);
    }
  }

  void add(ConstMatrix matrix, Extent size) {
    for (long row = 0; row < size.rows; ++row)
      add_row(reinterpret_cast<const std::byte*>(matrix.data + row * matrix.stride),
              size.columns * sizeof(float));
  }

  /// Empties the list. What is added next is needed after products of that many `multiplications` in all.
  void restart(long multiplications = 0) {
    next_ = end_ = runs_.begin();
    multiplications_ = multiplications;
  }

  /// The pace that gets through the list just in time. A faster one would stall the product, since a core
  /// can wait for only so many lines at once.
  long multiplications_a_run() const { return multiplications_ / std::max<long>(end_ - runs_.begin(), 1); }

  /// Into the second-level cache.
  [[gnu::always_inline]] static void fetch_line(const std::byte* line) { __builtin_prefetch(line, 0, 2); }

  [[gnu::always_inline]] void fetch_one() {
    if (next_ == end_) return;
    const std::byte* const run = *next_++;
    for (long offset = 0; offset < run_bytes; offset += line_bytes) fetch_line(run + offset);
  }

  void fetch_all() {
    while (next_ != end_) fetch_one();
  }

 private:
  using Runs = std::array<const std::byte*, 4096>;

  void add_row(const std::byte* row, long bytes) {
    auto end = end_;
    for (long offset = 0; offset < bytes && end != runs_.end(); offset += run_bytes) *end++ = row + offset;
    end_ = end;
  }

  Runs runs_;
  Runs::iterator next_ = runs_.begin();
  Runs::iterator end_ = runs_.begin();
  long multiplications_ = 0;
};

}  // namespace trainer::cpu
