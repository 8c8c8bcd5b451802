#pragma once

#include <vector>

#include "comm/fabric.hpp"
#include "config/choices.hpp"

namespace trainer::comm {

/// This rank's teams for the hierarchical sum, outermost first.
///
/// Each node has as many carriers as the smallest node has ranks, and any further rank hands its values to
/// one of them. The carriers form a grid, of those on a node by the nodes, whose sides are cut into factors
/// of at most 8 where they have such. So a rank's peers grow only with the logarithm of the job's size.
std::vector<RankGroup> plan_stages(const Topology& topology);

/// The size of the largest team of any rank.
int widest_stage(const Topology& topology);

/// A sum over all ranks, which leaves the same bits on each.
class Allreduce {
 public:
  /// Collective.
  Allreduce(Fabric& fabric, const Topology& topology, AllreduceAlgorithm algorithm);

  /// Never `automatic`.
  AllreduceAlgorithm algorithm() const { return algorithm_; }
  void sum(Task& task, Values values, void* inbox) const;

  /// The elements that `inbox` needs for a sum of `count`, with any algorithm.
  static std::size_t inbox_size(const Topology& topology, std::size_t count);

 private:
  void sum_from(std::size_t stage, Task& task, Values values, void* inbox) const;

  AllreduceAlgorithm algorithm_;
  std::vector<RankGroup> stages_;
};

}  // namespace trainer::comm
