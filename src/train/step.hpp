#pragma once

#include <chrono>
#include <exception>
#include <functional>
#include <vector>

#include "backend/walker.hpp"
#include "comm/buckets.hpp"
#include "comm/communicator.hpp"
#include "data/loader.hpp"
#include "train/schedule.hpp"
#include "train/tuning.hpp"
#include "train/watchdog.hpp"

namespace trainer {

/// What a rank wants after this step. If one wants it, all do it.
struct Votes {
  bool stop = false;
  bool checkpoint = false;
  bool record = false;
};

/// The same on every rank.
struct StepResult {
  Score score;  ///< Over all ranks
  std::size_t skipped_images = 0;
  Votes votes;
};

/// One training step: forward and backward over each batch, the reduction bucket by bucket behind
/// backward, and the update bucket by bucket behind the reduction.
///
/// Scores, votes and failures travel in one small sum behind the last bucket, so ranks never stop just to
/// agree on something.
class Step {
 public:
  struct Parts {
    const Network& network;
    Backend& backend;
    Reducer& reducer;
    Communicator& ranks;
    Loader& loader;
    Watchdog& watchdog;
  };

  Step(Parts parts, int batches, std::size_t bucket_bytes);
  Step(Parts parts, const Config& config, const Deal& deal)
      : Step(parts, deal.batches, static_cast<std::size_t>(config.fusion_threshold_mb * (1 << 20))) {}

  Tuning tune(const Tuning& saved = {}) { return saved; }
  void note_loading(std::chrono::steady_clock::time_point /*begin*/) {}
  void finish() {}
  StepResult run(Sgd sgd, const std::function<Votes()>& vote, bool /*ends_epoch*/) { return run(sgd, vote); }

  /// Collective. `vote` is asked as late as possible. If it or the loader throws on any rank, or the loss is
  /// not finite, all ranks throw SharedError and the weights must not be saved.
  StepResult run(Sgd sgd, const std::function<Votes()>& vote = {});

 private:
  void enter(Phase phase);
  void compute_gradients(std::exception_ptr& failure);
  /// Of those that backward has passed when it has done `layer`.
  void start_buckets(int layer);
  void apply_gradients(const Sgd& sgd);

  Parts parts_;
  int batches_;
  std::vector<Bucket> buckets_;
  std::size_t started_ = 0;
};

}  // namespace trainer
