#pragma once

#include <cstddef>

namespace trainer {

/// Sums ranges of the gradient buffer over all ranks, in place, while the device goes on working.
/// Every rank starts the same ranges in the same order, and every rank ends with the same bits.
class Reducer {
 public:
  virtual ~Reducer() = default;

  /// Begins once the work issued to the device so far has finished. Does not block.
  virtual void start(float* values, std::size_t count) = 0;

  /// Work issued to the device from now on sees the sum of the oldest range not yet waited for.
  virtual void wait() = 0;
};

}  // namespace trainer
