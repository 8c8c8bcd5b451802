#include "comm/adasum.hpp"

#include <bit>

namespace trainer::comm {
namespace {

struct Tree {
  Task& task;
  Pieces pieces;
  Values wire;
  Values inbox;
  Dots* dots;
  int leaves;  ///< A power of two
  int pairs;   ///< So many of the first leaves stand for two ranks
  int leaf;    ///< This rank's

  int rank_of(int other) const { return other + std::min(other, pairs); }

  /// Swaps halves of `window` with the leaf at `distance`, merges its own, climbs on, and swaps back.
  void climb(int distance, Range window) const {
    if (distance == leaves) return;
    const int peer = rank_of(leaf ^ distance);
    const bool is_first = (leaf & distance) == 0;
    const std::size_t half = window.size / Parameter::alignment / 2 * Parameter::alignment;
    Range kept{window.offset, half}, given{window.offset + half, window.size - half};
    if (!is_first) std::swap(kept, given);

    task.swap(peer, wire.part(given), inbox.part(kept));
    merge(kept, is_first, 2 * distance);
    climb(2 * distance, kept);
    task.swap(peer, wire.part(kept), wire.part(given));
  }

  /// The two vectors are spread over `holders` neighbouring leaves.
  void merge(Range window, bool is_first, int holders) const {
    const Pair pair{
        pieces, window, wire.type, is_first ? wire.data : inbox.data, is_first ? inbox.data : wire.data,
        dots};
    task.compute(FindDots{pair});
    Dots* const theirs = dots + pieces.count;
    const std::size_t words = pieces.count * sizeof(Dots) / size_of(Number::fp32);
    for (int distance = 1; distance < holders; distance *= 2) {
      task.swap(rank_of(leaf ^ distance), {dots, words}, {theirs, words});
      task.compute(AddDots{dots, theirs, pieces.count});
    }
    task.compute(Merge{pair, wire.data});
  }
};

}  // namespace

void adasum(Task& task, const Topology& topology, Pieces pieces, Values wire, AdasumScratch scratch) {
  const int rank = topology.rank;
  const int leaves = static_cast<int>(std::bit_floor(static_cast<unsigned>(topology.size())));
  const int pairs = topology.size() - leaves;
  const bool is_paired = rank < 2 * pairs;
  if (is_paired && rank % 2 == 1) {
    task.swap(rank - 1, wire, {});
    task.swap(rank - 1, {}, wire);
    return;
  }

  const Values inbox{scratch.inbox, wire.count, wire.type};
  const Tree tree{task,         pieces, wire,  inbox,
                  scratch.dots, leaves, pairs, is_paired ? rank / 2 : rank - pairs};
  const Range whole{0, wire.count};
  if (is_paired) {
    task.swap(rank + 1, {}, inbox);
    tree.merge(whole, true, 1);
  }
  tree.climb(1, whole);
  if (is_paired) task.swap(rank + 1, wire, {});
}

}  // namespace trainer::comm
