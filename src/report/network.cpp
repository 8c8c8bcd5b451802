#include "report/network.hpp"

#include <algorithm>
#include <functional>
#include <vector>

namespace trainer::report {
namespace {

long ranks_per_node_of(const Run& run) { return run.layout.ranks / run.layout.nodes; }

/// Latency rules a small exchange and bandwidth a large one, so neither says much of the other.
bool is_of_like_size(const Allreduce& benchmark, const Exchange& exchange) {
  constexpr double largest_ratio = 4;
  const auto [smaller, larger] = std::minmax(benchmark.bytes, exchange.bytes_at_once);
  return larger <= largest_ratio * smaller;
}

}  // namespace

NetworkModel::NetworkModel(const Run& run, std::span<const Run> benchmarks) {
  if (run.exchange.bytes == 0) return;
  std::vector<const Run*> usable;
  for (const Run& other : benchmarks) {
    const bool same_hardware = other.work.backend == run.work.backend &&
                               other.work.cluster == run.work.cluster &&
                               other.work.processor == run.work.processor;
    if (same_hardware && other.outcome == Outcome::measured && other.layout.nodes > 1 &&
        is_of_like_size(*other.allreduce, run.exchange))
      usable.push_back(&other);
  }
  const auto prefer = [&](const auto& is_better) {
    if (std::ranges::any_of(usable, is_better)) std::erase_if(usable, std::not_fn(is_better));
  };
  prefer([&](const Run* other) { return ranks_per_node_of(*other) == ranks_per_node_of(run); });
  prefer([&](const Run* other) { return other->exchange.is_16_bit == run.exchange.is_16_bit; });
  prefer([&](const Run* other) { return other->exchange.algorithm == run.exchange.algorithm; });
  prefer([&](const Run* other) { return other->exchange.bucket_mb == run.exchange.bucket_mb; });

  std::map<long, std::vector<double>> repeats;
  for (const Run* other : usable) {
    repeats[other->layout.nodes].push_back(other->allreduce->seconds * run.exchange.bytes /
                                           other->allreduce->bytes);
    ranks_per_node_ = std::max(ranks_per_node_, ranks_per_node_of(*other));
  }
  for (const auto& [nodes, seconds] : repeats) seconds_[nodes] = median_of(seconds);
}

double NetworkModel::exchange_seconds(long nodes) const {
  auto nearest = seconds_.upper_bound(nodes);
  if (nearest != seconds_.begin()) --nearest;
  return nearest->second * (1 - 1.0 / nodes) / (1 - 1.0 / nearest->first);
}

}  // namespace trainer::report
