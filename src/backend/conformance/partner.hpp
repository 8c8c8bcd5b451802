#pragma once

#include <map>
#include <vector>

#include "backend/conformance/reference.hpp"

namespace trainer::conformance {

/// What a walk computed, by the activation's index.
struct Trace {
  std::map<int, reference::Values> activations;
  std::map<int, reference::Values> gradients;
};

/// A group of two ranks, both played by the back end under test, so that its sums may mean what it likes.
///
/// The two batches take turns, and each walk is answered with the sums that the one before it offered. A sum
/// depends only on those that came earlier, so every walk gets one more of them right.
class Partner final : public NormGroup {
 public:
  int size() const override { return 2; }
  void sum(double* values, std::size_t count) override;

  void attach(Backend& backend) { backend_ = &backend; }

  /// Prepares the answers for a training walk over `own`, and returns what the other rank computes meanwhile.
  /// It spoils the back end's gradients and score.
  Trace rehearse(const Network& network, const Batch& own, const Batch& other);

  /// The length of each sum since the last call or rehearsal.
  reference::Values take_lengths();

 private:
  /// Ends with the sums that the walk offered as the answers.
  void walk(const Network& network, const Batch& batch, Trace* trace);

  Backend* backend_ = nullptr;
  std::vector<reference::Values> offered_;
  std::vector<reference::Values> answers_;
};

}  // namespace trainer::conformance
