#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "model/network.hpp"

namespace trainer {

/// Generates inputs for checking a sum over ranks. At most eight ranks contribute small integers to each
/// element, so its sum is exact in any order, even in bf16. The terms differ by rank, position and round,
/// which exposes a lost rank, a shifted block or a stale buffer.
class SumPattern {
 public:
  SumPattern(int rank, int ranks, int round) : terms_(period), sums_(period) {
    for (int position = 0; position < period; ++position) {
      for (int k = 0; k < std::min(ranks, 8); ++k) {
        const auto term = static_cast<float>(1 + (position * (k + 1) + position / 15 + round) % 15);
        sums_[position] += term;
        if ((8 * position + k) % ranks == rank) terms_[position] = term;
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

/// Returns the bus bandwidth as nccl-tests defines it: the minimum bytes that each rank must send, divided by
/// the time of the sum.
inline double bus_bytes_per_second(std::size_t bytes, int ranks, double seconds) {
  return 2.0 * (ranks - 1) / ranks * static_cast<double>(bytes) / seconds;
}

}  // namespace trainer
