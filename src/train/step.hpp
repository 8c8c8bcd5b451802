#pragma once

#include <exception>
#include <functional>
#include <optional>
#include <vector>

#include "backend/walker.hpp"
#include "comm/exchange.hpp"
#include "comm/timeline.hpp"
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
/// backward, and the update of each bucket as soon as its reduction is in.
///
/// A few late buckets travel during the next step's forward pass instead, which applies them just before it
/// needs their weights. That changes no bit, but the weights are whole only once the step has been settled.
/// It is, at an epoch's end and whenever the ranks vote to stop or to save.
///
/// Scores, votes and failures travel in one small sum beside the last buckets, so ranks never stop just to
/// agree on something.
///
/// With --average-every the ranks meet only at every K-th step and at an epoch's end. The steps in between
/// exchange nothing and have an empty result, so nobody stops or saves while the replicas differ.
class Step {
 public:
  struct Parts {
    const Network& network;
    Backend& backend;
    comm::Fabric* fabric;  ///< Null on one rank
    Communicator& ranks;
    Loader& loader;
    Watchdog& watchdog;
  };

  /// Collective.
  Step(Parts parts, const Config& config, const Deal& deal);

  /// Collective. With --autotune it adopts `saved` if that was chosen for as many ranks, and otherwise
  /// chooses by timing steps that apply no update. So the flags that it prints repeat the run to the bit.
  Tuning tune(const Tuning& saved = {});

  /// Collective. `vote` is asked as late as possible. If it or the loader throws on any rank, or the loss is
  /// not finite, all ranks throw SharedError and the weights must not be saved.
  StepResult run(const Sgd& sgd, const std::function<Votes()>& vote = {}, bool ends_epoch = false);

  /// Collective. Applies what is left of the last step.
  void settle();

  /// Of the late buckets in fp32. One rank says what they would be on several.
  std::size_t late_bytes() const { return late_bytes_; }

  /// For any thread: a batch that the loader began then is ready now.
  void note_loading(comm::Timeline::Time begin);
  /// Collective, after the last step.
  void finish();

 private:
  class Tally;

  void use(const comm::ExchangeOptions& options, bool exchanges_gradients);
  double rehearse(const comm::ExchangeOptions& options);

  void enter(Phase phase, int bucket = -1);
  Batch next_batch();
  Batch stand_in_batch();
  void end_layer(int layer);
  /// The last batch of a step also sends off the buckets, and applies those that are back in time.
  void walk(const Batch& batch, Pass pass, bool is_last);
  void advance_buckets(int layer);
  void apply(std::size_t bucket, const std::optional<Sgd>& sgd);
  void apply_the_rest();
  void send_late_buckets();
  void apply_late_buckets();
  StepResult conclude(const Tally& tally);

  Parts parts_;
  const Config& config_;
  Deal deal_;
  std::optional<comm::Exchange> exchange_;
  bool exchanges_gradients_ = false;
  std::vector<Bucket> buckets_;
  std::vector<std::size_t> prompt_;  ///< Those that are not late
  Range late_;
  std::size_t late_bytes_ = 0;
  std::optional<comm::Timeline> timeline_;
  std::unique_ptr<Loader> stand_in_;

  // Of the step under way.
  std::optional<Sgd> sgd_;   ///< A rehearsal has none
  std::size_t started_ = 0;  ///< Of prompt_
  std::size_t applied_ = 0;

  // Of the step before.
  bool is_settled_ = true;
  std::optional<Sgd> late_sgd_;

  // Since the ranks last met.
  int steps_ = 0;
  std::size_t skipped_before_ = 0;
  std::exception_ptr failure_;
};

}  // namespace trainer
