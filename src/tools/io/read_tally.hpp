#pragma once

#include <array>
#include <cstddef>
#include <mutex>

#include "comm/communicator.hpp"
#include "record/record.hpp"

namespace trainer {

/// Counts reads by their duration, in a histogram that ranks can sum. Its quantiles are exact to about 2%.
class ReadTally {
 public:
  /// Any thread may call it.
  void add(std::size_t bytes, double seconds);

  /// Collective. Call it once, when no thread is adding any more. This rank took `seconds` for `images`.
  IoPass summarize(Communicator& ranks, std::size_t images, double seconds);

 private:
  static constexpr double shortest_seconds = 1e-7;
  static constexpr int buckets_per_doubling = 16;
  static constexpr std::size_t bucket_count = 32 * buckets_per_doubling;

  double reads() const;
  double quantile_seconds(double share) const;

  std::mutex mutex_;
  std::array<double, bucket_count> counts_{};
  double bytes_ = 0;
  double longest_seconds_ = 0;
};

}  // namespace trainer
