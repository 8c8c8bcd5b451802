#pragma once

#include <vector>

#include "comm/fabric.hpp"

namespace trainer::comm {

enum class Algorithm {
  automatic,
  /// Reduce-scatter within each node, then across nodes, and allgather back up. Each of M nodes sends
  /// 2(M-1)/M of the bytes, and every sum is taken by one rank in a fixed order.
  hierarchical,
  /// One MPI_Iallreduce or ncclAllReduce.
  library,
};

/// This rank's teams for the hierarchical sum, outermost first.
///
/// Each node has as many carriers as the smallest node has ranks, and any further rank hands its values to
/// one of them. The carriers form a grid, of those on a node by the nodes, whose sides are cut into factors
/// of at most 8 where they have such. So a rank's peers grow only with the logarithm of the job's size.
std::vector<Team> plan_stages(const Seating& seating);

/// The size of the largest team of any rank.
int widest_stage(const Seating& seating);

/// A sum over all ranks, which leaves the same bits on each.
class Allreduce {
 public:
  /// Collective.
  Allreduce(Fabric& fabric, const Seating& seating, Algorithm algorithm);

  /// Never `automatic`.
  Algorithm algorithm() const { return algorithm_; }
  void sum(Task& task, Values values, void* inbox) const;

  /// The elements that `inbox` needs for a sum of `count`, with any algorithm.
  static std::size_t inbox_size(const Seating& seating, std::size_t count);

 private:
  void sum_from(std::size_t stage, Task& task, Values values, void* inbox) const;

  Algorithm algorithm_;
  std::vector<Team> stages_;
};

}  // namespace trainer::comm
