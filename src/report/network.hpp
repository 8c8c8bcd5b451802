#pragma once

#include <map>
#include <span>

#include "report/curve.hpp"

namespace trainer::report {

/// What records of `trainer allreduce` say about the time that one curve's exchange takes across nodes.
class NetworkModel {
 public:
  /// It uses those of `benchmarks` that spanned nodes of the same hardware as `run`, with about its bytes. Of
  /// them it prefers, in this order, the same ranks a node, width of numbers, algorithm and size of buckets.
  NetworkModel(const Run& run, std::span<const Run> benchmarks);

  bool is_known() const { return !seconds_.empty(); }
  // Only if it is known.
  long most_nodes() const { return seconds_.rbegin()->first; }
  long ranks_per_node() const { return ranks_per_node_; }

  /// From the largest benchmark of at most as many nodes, or else the smallest: each of M nodes sends
  /// 2(M-1)/M of the bytes at that benchmark's rate.
  double exchange_seconds(long nodes) const;

 private:
  std::map<long, double> seconds_;  ///< By nodes
  long ranks_per_node_ = 1;
};

}  // namespace trainer::report
