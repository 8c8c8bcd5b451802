#include "train/step.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "comm/autotune.hpp"
#include "comm/averaging.hpp"
#include "comm/collective.hpp"
#include "support/clock.hpp"
#include "support/progress.hpp"

namespace trainer {
namespace {

constexpr std::array<Activity, phase_count> activities{{
    {"the wait for data"},
    {"the forward pass"},
    {"the backward pass"},
    {"the gradient exchange", Activity::Kind::shared_work},
    {"the optimiser"},
    {"the work between steps"},
}};

/// Gradients that stay on the rank are applied in buckets so small that backward has left them in the cache.
constexpr std::size_t local_bucket_bytes = 256 << 10;

}  // namespace

/// What the ranks add up when they meet.
class Step::Tally {
 public:
  Tally(const Score& score, std::size_t skipped_images, Votes votes, bool has_failed)
      : counts_{score.loss,
                score.top1,
                score.top5,
                score.images,
                count(skipped_images),
                count(votes.stop),
                count(votes.checkpoint),
                count(votes.record),
                count(has_failed)} {}

  std::span<double> counts() { return counts_; }
  bool has_failure() const { return counts_.back() > 0; }
  StepResult result() const {
    const auto [loss, top1, top5, images, skipped, stop, checkpoint, record, failures] = counts_;
    return {{loss, top1, top5, images},
            static_cast<std::size_t>(skipped),
            {stop > 0, checkpoint > 0, record > 0}};
  }

 private:
  static double count(std::size_t value) { return static_cast<double>(value); }

  std::array<double, 9> counts_;
};

Step::Step(Parts parts, const Config& config, const Deal& deal)
    : parts_(parts), config_(config), deal_(deal) {
  use(exchange_options(config), config.average_every == 0);
  if (config.timeline_filename.empty()) return;
  timeline_.emplace(config.timeline_filename, parts.network, parts.backend, parts.fabric, parts.ranks);
}

void Step::use(const comm::ExchangeOptions& options, bool exchanges_gradients) {
  if (parts_.fabric != nullptr)
    exchange_.emplace(*parts_.fabric, parts_.ranks.topology(), parts_.network, options);
  exchanges_gradients_ = exchange_ && exchanges_gradients;
  const std::vector<Bucket> sent = plan_buckets(parts_.network, options.bucket_bytes);
  // Loss scaling must see all gradients before it applies any, and batch norm's sums would queue behind them.
  const bool can_be_late =
      exchanges_gradients && !config_.sync_batch_norm && parts_.backend.loss_scale().scale == 0;
  const Range late = can_be_late ? late_buckets(parts_.network, sent) : Range{};
  late_bytes_ = 0;
  for (const Bucket& bucket : std::span(sent).subspan(late.offset, late.size))
    late_bytes_ += bucket.range.size * sizeof(float);

  buckets_ = exchanges_gradients_ ? sent : plan_buckets(parts_.network, local_bucket_bytes);
  late_ = exchanges_gradients_ ? late : Range{};
  prompt_.clear();
  for (std::size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
    if (bucket < late_.offset || bucket >= late_.end()) prompt_.push_back(bucket);
  }
}

Tuning Step::tune(const Tuning& saved) {
  if (!config_.autotune) return {};
  if (!exchange_) {
    print_line("Autotune has no buckets to choose, since one rank exchanges nothing");
    return {};
  }
  comm::ExchangeOptions options = exchange_options(config_);
  if (!options.adasum) options.algorithm = exchange_->algorithm();
  const comm::Freedom freedom{config_.allreduce_algorithm == "auto" && !config_.use_adasum,
                              !config_.fusion_threshold_is_given};
  const bool adopts = saved.ranks == deal_.ranks;
  if (adopts) {
    if (freedom.algorithm) options.algorithm = algorithm_named(saved.allreduce_algorithm);
    if (freedom.bucket_size) options.bucket_bytes = bytes_of(saved.fusion_threshold_mb);
  } else {
    options = comm::autotune(parts_.network, options, freedom,
                             [this](const auto& tried) { return rehearse(tried); });
    stand_in_.reset();
  }
  use(options, config_.average_every == 0);
  Tuning tuning{std::ldexp(options.bucket_bytes, -20), name_of(options.algorithm), deal_.ranks};
  if (parts_.ranks.is_root()) {
    print_line(fmt::format("Autotune {}: --fusion-threshold-mb {} --allreduce-algorithm {}",
                           adopts ? "keeps the checkpoint's choice" : "chose", tuning.fusion_threshold_mb,
                           tuning.allreduce_algorithm));
  }
  return tuning;
}

double Step::rehearse(const comm::ExchangeOptions& options) {
  use(options, true);
  sgd_.reset();
  std::array<double, 3> negated_seconds{};
  Stopwatch clock;
  for (double& negated : negated_seconds) {
    walk(stand_in_batch(), {}, true);
    apply_the_rest();
    enter(Phase::communication);
    parts_.backend.take_score();
    parts_.backend.take_phase_seconds();  // waits for the device
    send_late_buckets();
    negated = -clock.lap();
  }
  settle();
  parts_.ranks.minimum(negated_seconds);
  // The first also connects the ranks and touches new memory, and has no late buckets to wait for.
  return -std::max(negated_seconds[1], negated_seconds[2]);
}

StepResult Step::run(const Sgd& sgd, const std::function<Votes()>& vote, bool ends_epoch) {
  if (timeline_) timeline_->begin_step();
  if (steps_++ == 0) skipped_before_ = parts_.loader.skipped_images();
  const bool averages = exchange_ && !exchanges_gradients_;
  const bool meets = !averages || steps_ == config_.average_every || ends_epoch;
  sgd_ = sgd;
  sgd_->gradient_scale = (exchanges_gradients_ ? exchange_->scale() : 1) / deal_.batches;
  for (int index = 0; index < deal_.batches; ++index) {
    walk(next_batch(), {Mode::training, index > 0}, index + 1 == deal_.batches);
  }

  std::optional<Tally> tally;
  if (meets) {
    enter(Phase::communication);
    const Score score = parts_.backend.take_score();
    Votes votes;
    try {
      if (vote) votes = vote();
    } catch (...) {
      failure_ = std::current_exception();
    }
    tally.emplace(score, parts_.loader.skipped_images() - skipped_before_, votes, failure_ != nullptr);
    parts_.ranks.start_sum(tally->counts());
  }

  apply_the_rest();
  if (meets) {
    enter(Phase::communication);
    if (averages) comm::average_replicas(parts_.backend, *exchange_, parts_.ranks);
    parts_.ranks.wait_for_sum();
  }
  enter(Phase::other);
  if (timeline_) timeline_->end_step();
  if (!meets) return {};

  const StepResult result = conclude(*tally);
  send_late_buckets();
  if (ends_epoch || result.votes.stop || result.votes.checkpoint) settle();
  return result;
}

void Step::settle() {
  if (is_settled_) return;
  apply_late_buckets();
  enter(Phase::other);
}

StepResult Step::conclude(const Tally& tally) {
  steps_ = 0;
  if (tally.has_failure()) {
    run_collectively(parts_.ranks, [&] {
      if (failure_) std::rethrow_exception(failure_);
    });
  }
  const StepResult result = tally.result();
  if (!std::isfinite(result.score.loss)) {
    throw SharedError(
        "training has diverged: the loss is NaN or infinite; lower --base-lr or raise "
        "--warmup-epochs. Earlier checkpoints are whole");
  }
  return result;
}

void Step::note_loading(comm::Timeline::Time begin) {
  if (timeline_) timeline_->note_loading(begin);
}

void Step::finish() {
  settle();
  if (timeline_) timeline_->finish();
}

void Step::enter(Phase phase, int bucket) {
  parts_.backend.enter(phase);
  parts_.watchdog.begin(activities.at(static_cast<std::size_t>(phase)));
  if (timeline_) timeline_->enter(phase, bucket);
}

Batch Step::next_batch() {
  enter(Phase::data_wait);
  try {
    if (!failure_) return parts_.loader.next();
  } catch (...) {
    failure_ = std::current_exception();
  }
  // The others hear of the failure when the ranks next meet, and need this one to do its part until then.
  return stand_in_batch();
}

Batch Step::stand_in_batch() {
  if (!stand_in_) {
    stand_in_ = make_random_loader(parts_.network.image().height, deal_.batch_size,
                                   parts_.network.head().classes(), parts_.ranks.rank());
  }
  return stand_in_->next();
}

void Step::end_layer(int layer) {
  parts_.watchdog.beat();
  if (timeline_) timeline_->end_layer(layer);
}

void Step::walk(const Batch& batch, Pass pass, bool is_last) {
  started_ = applied_ = 0;
  enter(Phase::forward);
  walk_forward(parts_.network, parts_.backend, batch, pass, [this](int layer) {
    end_layer(layer);
    if (is_settled_ || layer + 1 < buckets_[late_.end() - 1].first_layer) return;
    apply_late_buckets();
    enter(Phase::forward);
  });
  enter(Phase::backward);
  walk_backward(parts_.network, parts_.backend, pass, [this, is_last](int layer) {
    end_layer(layer);
    if (is_last) advance_buckets(layer);
  });
}

void Step::advance_buckets(int layer) {
  for (; started_ < prompt_.size() && buckets_[prompt_[started_]].first_layer >= layer; ++started_) {
    if (exchanges_gradients_) exchange_->start(prompt_[started_], parts_.backend.gradients());
  }
  const std::size_t applied_before = applied_;
  while (applied_ < started_ && (!exchanges_gradients_ || exchange_->is_ready()))
    apply(prompt_[applied_++], sgd_);
  if (applied_ > applied_before) enter(Phase::backward);
}

void Step::apply(std::size_t bucket, const std::optional<Sgd>& sgd) {
  if (exchanges_gradients_) {
    enter(Phase::communication, static_cast<int>(bucket));
    exchange_->wait();
  }
  enter(Phase::optimizer, static_cast<int>(bucket));
  if (sgd) parts_.backend.update(buckets_[bucket].range, *sgd);
}

void Step::apply_the_rest() {
  while (applied_ < prompt_.size()) apply(prompt_[applied_++], sgd_);
  if (late_.size > 0 || !sgd_) return;
  enter(Phase::optimizer);
  parts_.backend.finish_update(*sgd_);
}

void Step::send_late_buckets() {
  for (std::size_t bucket = late_.offset; bucket < late_.end(); ++bucket) {
    exchange_->start(bucket, parts_.backend.gradients());
  }
  is_settled_ = late_.size == 0;
  late_sgd_ = sgd_;
}

void Step::apply_late_buckets() {
  for (std::size_t bucket = late_.offset; bucket < late_.end(); ++bucket) apply(bucket, late_sgd_);
  if (late_sgd_) parts_.backend.finish_update(*late_sgd_);
  is_settled_ = true;
}

}  // namespace trainer
