#include "comm/adasum.hpp"

#include <bit>

namespace trainer::comm {
namespace {

struct AdasumTree {
  Task& task;
  ChunkList chunks;
  DeviceSpan wire;
  DeviceSpan recv_buffer;
  DotProducts* dots;
  int leaves;  ///< The number of leaves is a power of two.
  int pairs;   ///< The first `pairs` leaves each stand for two ranks.
  int leaf;    ///< This rank is at this leaf.

  int rank_of(int other) const { return other + std::min(other, pairs); }

  /// Exchanges halves of `window` with the leaf at `distance`, merges the kept half, recurses, and then
  /// exchanges the results.
  void reduce_level(int distance, Range window) const {
    if (distance == leaves) return;
    const int peer = rank_of(leaf ^ distance);
    const bool is_first = (leaf & distance) == 0;
    const std::size_t half = window.size / Parameter::alignment / 2 * Parameter::alignment;
    Range kept{window.offset, half}, given{window.offset + half, window.size - half};
    if (!is_first) std::swap(kept, given);

    task.send_receive(peer, wire.part(given), recv_buffer.part(kept));
    merge(kept, is_first, 2 * distance);
    reduce_level(2 * distance, kept);
    task.send_receive(peer, wire.part(kept), wire.part(given));
  }

  /// The two vectors are spread over `holders` neighbouring leaves.
  void merge(Range window, bool is_first, int holders) const {
    const AdasumPair pair{chunks,
                          window,
                          wire.type,
                          is_first ? wire.data : recv_buffer.data,
                          is_first ? recv_buffer.data : wire.data,
                          dots};
    task.compute(ComputeDots{pair});
    DotProducts* const theirs = dots + chunks.count;
    const std::size_t words = chunks.count * sizeof(DotProducts) / size_of(DataType::fp32);
    for (int distance = 1; distance < holders; distance *= 2) {
      task.send_receive(rank_of(leaf ^ distance), {dots, words}, {theirs, words});
      task.compute(AddDots{dots, theirs, chunks.count});
    }
    task.compute(AdasumMerge{pair, wire.data});
  }
};

}  // namespace

void adasum(Task& task, const Topology& topology, ChunkList chunks, DeviceSpan wire, AdasumScratch scratch) {
  const int rank = topology.rank;
  const int leaves = static_cast<int>(std::bit_floor(static_cast<unsigned>(topology.size())));
  const int pairs = topology.size() - leaves;
  const bool is_paired = rank < 2 * pairs;
  if (is_paired && rank % 2 == 1) {
    task.send_receive(rank - 1, wire, {});
    task.send_receive(rank - 1, {}, wire);
    return;
  }

  const DeviceSpan recv_buffer{scratch.recv_buffer, wire.count, wire.type};
  const AdasumTree tree{task,         chunks, wire,  recv_buffer,
                        scratch.dots, leaves, pairs, is_paired ? rank / 2 : rank - pairs};
  const Range whole{0, wire.count};
  if (is_paired) {
    task.send_receive(rank + 1, {}, recv_buffer);
    tree.merge(whole, true, 1);
  }
  tree.reduce_level(1, whole);
  if (is_paired) task.send_receive(rank + 1, wire, {});
}

}  // namespace trainer::comm
