#include "comm/buckets.hpp"

#include <algorithm>

namespace trainer {

std::vector<Bucket> plan_buckets(const Network& network, std::size_t threshold_bytes) {
  constexpr std::size_t latency_bound_floats = 1 << 18;
  std::vector<Bucket> buckets;
  std::size_t end = network.flat_size();
  for (int layer = static_cast<int>(network.layers.size()) - 1; end > 0; --layer) {
    const std::size_t begin = network.boundaries[layer];
    const std::size_t enough =
        std::min(threshold_bytes / sizeof(float), std::max(begin, latency_bound_floats));
    if (begin == end || (end - begin < enough && begin > 0)) continue;
    buckets.push_back({{begin, end - begin}, layer});
    end = begin;
  }
  return buckets;
}

}  // namespace trainer
