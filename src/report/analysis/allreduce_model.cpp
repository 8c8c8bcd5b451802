#include "report/analysis/allreduce_model.hpp"

#include <algorithm>
#include <functional>
#include <vector>

namespace trainer::report {
namespace {

long ranks_per_node_of(const Run& run) { return run.layout.ranks / run.layout.nodes; }

/// Latency dominates a small exchange and bandwidth a large one, so neither predicts the other.
bool has_similar_size(const AllreduceTiming& benchmark, const GradientTraffic& traffic) {
  constexpr double largest_ratio = 4;
  const auto [smaller, larger] = std::minmax({1.0 * benchmark.bytes, traffic.bytes_per_exchange});
  return larger <= largest_ratio * smaller;
}

}  // namespace

AllreduceModel::AllreduceModel(const Run& run, std::span<const Run> benchmarks) {
  if (run.traffic.bytes == 0) return;
  std::vector<const Run*> usable;
  for (const Run& other : benchmarks) {
    const bool same_hardware =
        other.workload.set == run.workload.set && other.workload.backend == run.workload.backend &&
        other.workload.cluster == run.workload.cluster && other.workload.processor == run.workload.processor;
    if (same_hardware && other.outcome == RunOutcome::measured && other.layout.nodes > 1 &&
        has_similar_size(other.record.allreduce.back(), run.traffic))
      usable.push_back(&other);
  }
  const auto prefer = [&](const auto& is_better) {
    if (std::ranges::any_of(usable, is_better)) std::erase_if(usable, std::not_fn(is_better));
  };
  prefer([&](const Run* other) { return ranks_per_node_of(*other) == ranks_per_node_of(run); });
  prefer([&](const Run* other) { return other->traffic.is_16_bit == run.traffic.is_16_bit; });
  prefer([&](const Run* other) { return other->traffic.algorithm == run.traffic.algorithm; });
  prefer([&](const Run* other) { return other->traffic.bucket_mb == run.traffic.bucket_mb; });

  std::map<long, std::vector<double>> repeats;
  for (const Run* other : usable) {
    const AllreduceTiming& all_buckets = other->record.allreduce.back();
    repeats[other->layout.nodes].push_back(all_buckets.seconds * run.traffic.bytes / all_buckets.bytes);
    ranks_per_node_ = std::max(ranks_per_node_, ranks_per_node_of(*other));
  }
  for (const auto& [nodes, seconds] : repeats) seconds_[nodes] = median_of(seconds);
}

double AllreduceModel::exchange_seconds(long nodes) const {
  auto nearest = seconds_.upper_bound(nodes);
  if (nearest != seconds_.begin()) --nearest;
  return nearest->second * (1 - 1.0 / nodes) / (1 - 1.0 / nearest->first);
}

}  // namespace trainer::report
