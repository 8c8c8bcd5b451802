#include "comm/buckets.hpp"

#include <algorithm>

namespace trainer {

std::vector<Bucket> plan_buckets(const Network& network, std::size_t threshold_bytes) {
  constexpr std::size_t latency_bound_floats = 1 << 18;
  std::vector<Bucket> buckets;
  const std::size_t first = network.trained().offset;
  std::size_t end = network.flat_size();
  for (int layer = static_cast<int>(network.layers.size()) - 1; end > first; --layer) {
    const std::size_t begin = network.boundaries[layer];
    const std::size_t enough =
        std::min(threshold_bytes / sizeof(float), std::max(begin - first, latency_bound_floats));
    if (begin == end || (end - begin < enough && begin > first)) continue;
    buckets.push_back({{begin, end - begin}, layer});
    end = begin;
  }
  return buckets;
}

Range late_buckets(const Network& network, const std::vector<Bucket>& buckets) {
  // Three quarters of the forward pass take more than a third of the backward pass's time. A link fast enough
  // to hide all buckets behind backward can therefore hide this fraction behind forward.
  const int earliest_layer = static_cast<int>(network.layers.size()) * 3 / 4;
  const std::size_t most = network.flat_size() * 3 / 10;
  Range late;
  std::size_t largest = 0;
  for (std::size_t first = 1; first < buckets.size(); ++first) {
    std::size_t size = 0;
    for (std::size_t last = first; last < buckets.size() && buckets[last].first_layer >= earliest_layer;
         ++last) {
      size += buckets[last].range.size;
      if (size > most || size <= largest) continue;
      largest = size;
      late = {first, last + 1 - first};
    }
  }
  return late;
}

}  // namespace trainer
