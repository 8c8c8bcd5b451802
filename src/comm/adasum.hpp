#pragma once

#include "comm/fabric.hpp"

namespace trainer::comm {

struct AdasumScratch {
  void* inbox = nullptr;  ///< As large as the wire
  Dots* dots = nullptr;   ///< Two for each piece
};

/// Merges each tensor of `wire` over all ranks, pairwise up a tree, and leaves the same bits on each.
///
/// If the ranks are R more than a power of two, the first 2R merge in neighbouring pairs. Then neighbours
/// merge, then neighbouring pairs, and so on. At each level a rank keeps half of what it had, so it sends
/// the wire less than twice in all, and the ranks that hold parts of two vectors add up their dot products.
void adasum(Task& task, const Topology& topology, Pieces pieces, Values wire, AdasumScratch scratch);

}  // namespace trainer::comm
