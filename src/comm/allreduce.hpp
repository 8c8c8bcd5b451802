#pragma once

#include <vector>

#include "comm/fabric.hpp"
#include "config/choices.hpp"

namespace trainer::comm {

/// Returns this rank's group for each stage of the hierarchical sum, outermost first.
///
/// Each node has as many active ranks as the smallest node has ranks, and any further rank sends its values
/// to one of them. The active ranks form a grid of local ranks by nodes. Each side is split into factors of
/// at most 8 where possible, so a rank's peer count grows only with the logarithm of the job's size.
std::vector<RankGroup> plan_stages(const Topology& topology);

/// Returns the size of the largest group of any rank.
int widest_stage(const Topology& topology);

/// Returns `algorithm`, or what `automatic` stands for.
AllreduceAlgorithm resolve_allreduce(AllreduceAlgorithm algorithm, const Fabric& fabric,
                                     const Topology& topology);

/// A sum over all ranks, which leaves the same bits on each.
class Allreduce {
 public:
  /// The constructor is collective. With `between_nodes`, only ranks with the same local rank sum with each
  /// other, which needs `hierarchical` and nodes of one size.
  Allreduce(Fabric& fabric, const Topology& topology, AllreduceAlgorithm algorithm,
            bool between_nodes = false);

  /// The result is never `automatic`.
  AllreduceAlgorithm algorithm() const { return algorithm_; }
  void sum(Task& task, DeviceSpan values, void* recv_buffer) const;

  /// Returns how many elements `recv_buffer` needs for a sum of `count` elements, with any algorithm.
  static std::size_t recv_buffer_size(const Topology& topology, std::size_t count);

 private:
  void sum_from(std::size_t stage, Task& task, DeviceSpan values, void* recv_buffer) const;

  AllreduceAlgorithm algorithm_;
  std::vector<RankGroup> stages_;
};

}  // namespace trainer::comm
