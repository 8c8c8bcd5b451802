#pragma once

#include <exception>
#include <functional>
#include <memory>

#include "backend/compute.hpp"
#include "comm/sync/gradient_sync.hpp"
#include "config/batch_split.hpp"
#include "data/loader.hpp"

namespace trainer {

/// Says what a rank wants after this step. If one rank wants something, all do it.
struct Votes {
  bool stop = false;
  bool checkpoint = false;
  bool record = false;
};

/// It is the same on every rank.
struct StepResult {
  Score score;  ///< The sum over all ranks.
  std::size_t skipped_images = 0;
  Votes votes;
};

/// Follows a step's progress, to time, trace and watch it.
class StepListener : public comm::PhaseListener {
 public:
  virtual void begin_step() = 0;
  virtual void end_layer(int layer) = 0;
  /// All ranks call this together, and no bucket is in flight.
  virtual void end_step() = 0;
};

/// All of these must outlive the Step.
struct StepParts {
  const Network& network;
  Compute& compute;
  comm::GradientSync& sync;
  Communicator& ranks;
  StepListener& listener;
};

/// Runs both passes over one batch. The step's last batch also hands its gradients to the GradientSync.
void forward_backward(const StepParts& parts, const Batch& batch, Pass pass, bool is_last_batch);

/// Runs training steps. Scores, votes and failures travel in one small sum beside the last buckets, so ranks
/// never stop just to agree on something.
///
/// With --average-every the ranks meet only at every K-th step and at an epoch's end. The steps in between
/// have an empty result, so nobody stops or saves while the replicas differ.
class Step {
 public:
  Step(const StepParts& parts, Loader& loader, const BatchSplit& split);

  /// Collective. `vote` is asked as late as possible. If it or the loader throws on any rank, or the loss is
  /// not finite, all ranks throw SharedError and the weights must not be saved. The weights are whole
  /// afterwards only if the epoch ends, or the ranks vote to stop or to save.
  StepResult run(UpdateRule rule, const std::function<Votes()>& vote = {}, bool ends_epoch = false);

 private:
  Batch next_batch();
  /// Ends a step in which the ranks meet.
  StepResult finish_and_meet(const std::function<Votes()>& vote);

  StepParts parts_;
  Loader& loader_;
  BatchSplit split_;

  // These cover the time since the ranks last met.
  int steps_ = 0;
  std::size_t skipped_before_ = 0;
  std::exception_ptr failure_;
  std::unique_ptr<Loader> random_batches_;  ///< It replaces a loader that has failed.
};

}  // namespace trainer
