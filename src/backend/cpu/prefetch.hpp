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
    const long room = (runs_.end() - end_) / ceil_div(bytes, run_bytes);
    auto end = end_;
    for (const long pixel : pixels.first(std::min(room, std::ssize(pixels)))) {
      if (pixel == no_pixel) continue;
      for (long offset = 0; offset < bytes; offset += run_bytes) *end++ = first + pixel * stride + offset;
    }
    end_ = end;
  }

  void add(ConstMatrix matrix, Extent size) {
    constexpr long run_floats = run_bytes / sizeof(float);
    const long room = (runs_.end() - end_) / ceil_div(size.columns, run_floats);
    for (long row = 0; row < std::min(room, size.rows); ++row) {
      for (long column = 0; column < size.columns; column += run_floats)
        *end_++ = reinterpret_cast<const std::byte*>(matrix.data + row * matrix.stride + column);
    }
  }

  void clear() { next_ = end_ = runs_.begin(); }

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

  Runs runs_;
  Runs::iterator next_ = runs_.begin();
  Runs::iterator end_ = runs_.begin();
};

}  // namespace trainer::cpu
