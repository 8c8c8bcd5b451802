#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "model/network.hpp"

namespace trainer {

/// Terms for checking a sum over ranks. At most eight ranks contribute to an element, and with small whole
/// numbers, so its sum is exact in any order, even in bf16. The terms differ by rank, place and round, so
/// that a lost rank, a shifted block and a stale buffer all show.
class Pattern {
 public:
  Pattern(int rank, int ranks, int round) : terms_(period), sums_(period) {
    for (int place = 0; place < period; ++place) {
      for (int k = 0; k < std::min(ranks, 8); ++k) {
        const auto term = static_cast<float>(1 + (place * (k + 1) + place / 15 + round) % 15);
        sums_[place] += term;
        if ((8 * place + k) % ranks == rank) terms_[place] = term;
      }
    }
  }

  void fill(std::span<float> values) const {
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = terms_[i % period];
  }

  std::size_t count_wrong(std::span<const float> sums, Range range) const {
    std::size_t wrong = 0;
    for (std::size_t i = range.offset; i < range.end(); ++i) wrong += sums[i] != sums_[i % period] ? 1 : 0;
    return wrong;
  }

 private:
  static constexpr int period = 8191;

  std::vector<float> terms_;
  std::vector<float> sums_;
};

/// As nccl-tests defines it: what each rank must send at the least, over the time that the sum took.
inline double bus_bytes_per_second(std::size_t bytes, int ranks, double seconds) {
  return 2.0 * (ranks - 1) / ranks * static_cast<double>(bytes) / seconds;
}

}  // namespace trainer
