#pragma once

#include <algorithm>
#include <vector>

#include "model/network.hpp"

namespace trainer::comm {

/// Describes which node each rank is on.
struct Topology {
  int rank = 0;
  /// Maps each rank to a node id, which may be any number that is unique to the node.
  std::vector<int> nodes{0};

  int size() const { return static_cast<int>(nodes.size()); }
  /// Returns the ranks of this rank's node, in order.
  std::vector<int> node_ranks() const {
    std::vector<int> ranks;
    for (int other = 0; other < size(); ++other) {
      if (nodes[other] == nodes[rank]) ranks.push_back(other);
    }
    return ranks;
  }
  int local_rank() const {
    return static_cast<int>(std::count(nodes.begin(), nodes.begin() + rank, nodes[rank]));
  }
};

/// A group of ranks that split an array into shards. One member sums each shard.
struct RankGroup {
  std::vector<int> members;
  int self = 0;    ///< This rank is members[self].
  int owners = 0;  ///< The first `owners` members each own a shard.

  int size() const { return static_cast<int>(members.size()); }

  Range shard(int member, std::size_t count) const {
    const std::size_t groups = count / Parameter::alignment;
    const auto edge = [&](int position) {
      return groups * std::min(position, owners) / owners * Parameter::alignment;
    };
    return {edge(member), edge(member + 1) - edge(member)};
  }
  Range own_shard(std::size_t count) const { return shard(self, count); }
  /// Returns the index of a member's term in the receive buffer, which omits this rank's own.
  int slot_of(int member) const { return member < self ? member : member - 1; }
};

}  // namespace trainer::comm
