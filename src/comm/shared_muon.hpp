#pragma once

#include <algorithm>
#include <cstddef>

#include "backend/plan.hpp"
#include "comm/fabric.hpp"

namespace trainer::comm {

/// Divides Muon's filters among the ranks of each node, which adds nothing to the traffic between nodes. The
/// nodes must then get the same bits by themselves, so if they are not alike, all ranks form one group.
class SharedMuon final : public MuonGroup {
 public:
  /// The constructor is collective. `fabric` must outlive this object.
  SharedMuon(Fabric& fabric, const Topology& topology, bool nodes_are_alike) : fabric_(fabric) {
    // A ResNet's costliest filter takes over an eighth of the work, so more owners would finish no sooner.
    constexpr int most_owners = 8;
    for (int rank = 0; rank < topology.size(); ++rank) {
      if (rank == topology.rank) group_.self = group_.size();
      if (!nodes_are_alike || topology.nodes[rank] == topology.nodes[topology.rank])
        group_.members.push_back(rank);
    }
    group_.owners = std::min(group_.size(), most_owners);
    fabric.prepare_group(group_);
  }

  int index() const override { return group_.self; }
  int owners() const override { return group_.owners; }

  /// No other task may be in flight.
  void all_gather(void* shares, std::size_t bytes) override {
    if (group_.size() == 1) return;
    fabric_.start({"Muon's directions", -1, bytes},
                  [&](Task& task) { task.gather(group_, {shares, bytes / sizeof(float)}); });
    fabric_.wait();
  }

 private:
  Fabric& fabric_;
  RankGroup group_;
};

}  // namespace trainer::comm
