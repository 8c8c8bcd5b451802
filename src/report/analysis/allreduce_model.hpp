#pragma once

#include <map>
#include <span>

#include "report/analysis/curve.hpp"

namespace trainer::report {

/// Predicts the time of one curve's gradient exchange across nodes, from records of `trainer allreduce`.
class AllreduceModel {
 public:
  /// It uses those of `benchmarks` that spanned nodes of the same hardware as `run`, with about its bytes. Of
  /// them it prefers, in this order, the same ranks a node, width of numbers, algorithm and size of buckets.
  AllreduceModel(const Run& run, std::span<const Run> benchmarks);

  bool is_known() const { return !seconds_.empty(); }
  // The functions below require is_known().
  long most_nodes() const { return seconds_.rbegin()->first; }
  long ranks_per_node() const { return ranks_per_node_; }

  /// Extrapolates from the largest benchmark of at most as many nodes, or else from the smallest. Each of M
  /// nodes sends 2(M-1)/M of the bytes at that benchmark's rate.
  double exchange_seconds(long nodes) const;

 private:
  std::map<long, double> seconds_;  ///< The key is the number of nodes.
  long ranks_per_node_ = 1;
};

}  // namespace trainer::report
