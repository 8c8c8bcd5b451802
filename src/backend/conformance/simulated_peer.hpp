#pragma once

#include <map>
#include <vector>

#include "backend/conformance/reference.hpp"

namespace trainer::conformance {

/// The activations and the gradients that a walk computed, by the activation's index.
struct RecordedWalk {
  std::map<int, reference::Values> activations;
  std::map<int, reference::Values> gradients;
};

/// Simulates the second rank of a NormGroup of two. The back end under test computes both ranks' passes, so
/// the suite need not know what its sums mean.
///
/// The two batches take turns, and each walk receives the previous walk's sums as its peer's. A sum depends
/// only on the sums before it, so every walk gets one more of them right.
class SimulatedPeer final : public NormGroup {
 public:
  int size() const override { return 2; }
  void sum(double* values, std::size_t count) override;

  void attach(Compute& compute) { compute_ = &compute; }

  /// Records the peer's sums for a training walk over `own`, and returns what the peer computes from `other`
  /// meanwhile. This overwrites the back end's gradients and adds to its score.
  RecordedWalk record_sums(const Network& network, const Batch& own, const Batch& other);

  /// Returns the length of each sum since the last call to this or to record_sums().
  reference::Values take_sum_lengths();

 private:
  /// Afterwards this walk's sums are the peer's sums for the next walk.
  void walk(const Network& network, const Batch& batch, RecordedWalk* recorded);

  Compute* compute_ = nullptr;
  std::vector<reference::Values> own_sums_;
  std::vector<reference::Values> peer_sums_;
};

}  // namespace trainer::conformance
