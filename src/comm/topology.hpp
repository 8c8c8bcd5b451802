#pragma once

#include <algorithm>
#include <vector>

#include "model/network.hpp"

namespace trainer::comm {

/// Where the job's ranks are.
struct Topology {
  int rank = 0;
  /// By rank: any number that the ranks of a node share with no others.
  std::vector<int> nodes{0};

  int size() const { return static_cast<int>(nodes.size()); }
};

/// Ranks that cut an array into shares, each of which one of them sums.
struct RankGroup {
  std::vector<int> members;
  int self = 0;    ///< This rank's place among them
  int owners = 0;  ///< So many of the first have a share

  int size() const { return static_cast<int>(members.size()); }

  Range share(int member, std::size_t count) const {
    const std::size_t groups = count / Parameter::alignment;
    const auto edge = [&](int place) {
      return groups * std::min(place, owners) / owners * Parameter::alignment;
    };
    return {edge(member), edge(member + 1) - edge(member)};
  }
  Range own_share(std::size_t count) const { return share(self, count); }
  /// Where a member's term lies among those of all members but this one.
  int slot_of(int member) const { return member < self ? member : member - 1; }
};

}  // namespace trainer::comm
