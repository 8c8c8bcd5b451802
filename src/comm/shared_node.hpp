// The ranks of a node keep one training state in shared memory, beside each rank's gradients. Every chunk of
// a tensor has one owner on the node, which sums it over the node, exchanges it with its like on the other
// nodes, and updates it. No sum is copied back, since all ranks read the same weights.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "backend/plan.hpp"
#include "comm/communicator.hpp"

namespace trainer::comm {

class SharedNode : public NodeGroup {
 public:
  /// Tells the node that this rank has reached the next of a sequence of points, which all ranks pass in the
  /// same order, and returns that point's number. What the rank wrote before is visible to those who see it
  /// there.
  virtual std::uint64_t arrive() = 0;
  virtual bool have_all_arrived(std::uint64_t point) const = 0;
  virtual void wait_for_all(std::uint64_t point) const = 0;

  /// Adds the other ranks' gradients to this rank's, in a fixed order and on all threads.
  virtual void sum_gradients(std::span<const TensorChunk> chunks) const = 0;
};

/// Collective. All nodes must have as many ranks. Returns null on all ranks if a node cannot share memory, or
/// would gain nothing. `ranks` must outlive the result.
std::unique_ptr<SharedNode> open_shared_node(Communicator& ranks, const Plan& plan, int threads);

}  // namespace trainer::comm
