#include "comm/autotune.hpp"

#include <algorithm>

namespace trainer::comm {

ExchangeOptions autotune(const Network& network, const ExchangeOptions& start, SearchSpace space,
                         const TimeStep& time) {
  if (!space.algorithm && !space.bucket_size) return start;
  ExchangeOptions best = start;
  double best_seconds = time(best);
  const auto consider = [&](const ExchangeOptions& candidate) {
    constexpr double beyond_noise = 0.99;
    const double seconds = time(candidate);
    if (seconds >= beyond_noise * best_seconds) return;
    best = candidate;
    best_seconds = seconds;
  };

  if (space.algorithm) {
    ExchangeOptions other = start;
    other.algorithm = start.algorithm == AllreduceAlgorithm::library ? AllreduceAlgorithm::hierarchical
                                                                     : AllreduceAlgorithm::library;
    consider(other);
  }
  if (!space.bucket_size) return best;
  const std::vector<Bucket> timed = plan_buckets(network, start.bucket_bytes);
  for (const std::size_t bytes : {largest_tuned_bucket_bytes / 16, largest_tuned_bucket_bytes}) {
    if (std::ranges::equal(plan_buckets(network, bytes), timed, {}, &Bucket::first_layer,
                           &Bucket::first_layer))
      continue;
    ExchangeOptions other = best;
    other.bucket_bytes = bytes;
    consider(other);
  }
  return best;
}

}  // namespace trainer::comm
