// The ranks of a node keep one training state in shared memory, beside each rank's gradients. Every chunk of
// a tensor has one owner on the node, which sums it over the node, exchanges it with its like on the other
// nodes, and updates it. No sum is copied back, since all ranks read the same weights.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "backend/plan.hpp"
#include "comm/communicator.hpp"

namespace trainer::comm {

class SharedNode final : public NodeGroup {
 public:
  /// Collective. All nodes must have as many ranks. Returns null on all ranks if a node cannot share memory,
  /// or would gain nothing. `ranks` must outlive the result.
  static std::unique_ptr<SharedNode> open(Communicator& ranks, const Plan& plan, int threads);
  SharedNode(Communicator& ranks, const Plan& plan, int threads, std::shared_ptr<std::byte> memory);

  float* data(Buffer buffer) const override;
  bool owns(Range chunk) const override { return own_offsets_.contains(chunk.offset); }
  void barrier() override;
  double sum(double own) override;

  /// Tells the node that this rank has reached the next of a sequence of points, which all ranks pass in the
  /// same order, and returns that point's number. What the rank wrote before is visible to those who see it
  /// there.
  std::uint64_t arrive();
  bool have_all_arrived(std::uint64_t point) const;
  void wait_for_all(std::uint64_t point) const;

  /// Adds the other ranks' gradients to this rank's, in a fixed order and on all threads.
  void sum_gradients(std::span<const TensorChunk> chunks) const;

 private:
  std::atomic_ref<std::uint64_t> progress_of(int member) const;
  float* buffer_at(std::size_t position) const;

  Communicator& ranks_;
  int size_;
  int index_;
  int threads_;
  std::size_t flat_size_;
  TrainingState state_;
  std::set<std::size_t> own_offsets_;
  /// It has a page with each rank's progress, then each rank's gradients, and then the state.
  std::shared_ptr<std::byte> memory_;
};

}  // namespace trainer::comm
