#include "comm/sync/gradient_sync.hpp"

#include <span>
#include <vector>

#include "comm/sync/local_update.hpp"
#include "comm/sync/model_averaging.hpp"

namespace trainer::comm {
namespace {

/// Returns the indices of the buckets that travel during the next forward pass.
Range choose_late_buckets(const SyncParts& parts, const SyncOptions& options,
                          const std::vector<Bucket>& buckets) {
  // Loss scaling must see all gradients before any is applied, and batch norm's sums would queue
  // behind them.
  const bool allowed = !options.average_every && !options.sync_batch_norm && !options.updates_at_once &&
                       parts.parameters.loss_scale().scale == 0;
  return allowed ? late_buckets(parts.network, buckets) : Range{};
}

/// Sums the gradients over the ranks. An eager bucket is sent as soon as backward has passed it, and applied
/// as soon as it is back. A late bucket is sent after the step, and applied just before the next forward pass
/// needs its weights, which changes no bit.
class GradientAllreduce final : public GradientSync {
 public:
  GradientAllreduce(const SyncParts& parts, const SyncOptions& options)
      : parts_(parts),
        exchange_(*parts.fabric, parts.ranks.topology(), parts.network, options.exchange, parts.node),
        late_(choose_late_buckets(parts, options, exchange_.buckets())) {
    for (std::size_t bucket = 0; bucket < exchange_.buckets().size(); ++bucket) {
      if (bucket < late_.offset || bucket >= late_.end()) eager_buckets_.push_back(bucket);
    }
  }

  float gradient_scale() const override { return exchange_.scale(); }
  std::optional<AllreduceAlgorithm> algorithm() const override { return exchange_.algorithm(); }

  void begin_step(const std::optional<UpdateRule>& rule) override {
    rule_ = rule;
    sent_ = applied_ = 0;
  }

  void after_forward(int layer) override {
    sum_node_within(Phase::forward);
    if (!late_in_flight_ || layer + 1 < first_layer_of(late_.end() - 1)) return;
    apply_late_buckets();
    parts_.phases.enter(Phase::forward);
  }

  void after_backward(int layer) override {
    while (sent_ < eager_buckets_.size() && first_layer_of(eager_buckets_[sent_]) >= layer)
      send(eager_buckets_[sent_++]);
    sum_node_within(Phase::backward);
    if (!parts_.parameters.prefers_early_updates()) return;
    const std::size_t applied_before = applied_;
    while (applied_ < sent_ && exchange_.is_ready()) apply(eager_buckets_[applied_++], rule_);
    if (applied_ > applied_before) parts_.phases.enter(Phase::backward);
  }

  void finish_backward() override {
    while (applied_ < eager_buckets_.size()) apply(eager_buckets_[applied_++], rule_);
    if (late_.size == 0 && rule_) {
      parts_.phases.enter(Phase::optimizer);
      parts_.parameters.finish_update(*rule_);
    }
    wait_for_node();
  }

  void end_step() override {
    for (std::size_t bucket = late_.offset; bucket < late_.end(); ++bucket) send(bucket);
    late_in_flight_ = late_.size > 0;
    late_rule_ = rule_;
  }

  void flush() override {
    if (!late_in_flight_) return;
    apply_late_buckets();
    parts_.phases.enter(Phase::other);
  }

 private:
  int first_layer_of(std::size_t bucket) const { return exchange_.buckets()[bucket].first_layer; }

  void send(std::size_t bucket) { exchange_.start(bucket, parts_.parameters.gradients()); }

  void sum_node_within(Phase phase) {
    if (!exchange_.can_sum_node()) return;
    parts_.phases.enter(Phase::communication);
    while (exchange_.can_sum_node()) exchange_.sum_node();
    parts_.phases.enter(phase);
  }

  /// The next pass reads the weights that the node's other ranks update, and overwrites the gradients that
  /// they sum.
  void wait_for_node() {
    if (parts_.node == nullptr) return;
    parts_.phases.enter(Phase::communication);
    parts_.node->wait_for_all(parts_.node->arrive());
  }

  /// Buckets come back in the order in which they were sent.
  void apply(std::size_t bucket, const std::optional<UpdateRule>& rule) {
    parts_.phases.enter(Phase::communication, static_cast<int>(bucket));
    exchange_.wait();
    parts_.phases.enter(Phase::optimizer, static_cast<int>(bucket));
    if (rule) parts_.parameters.update(exchange_.buckets()[bucket].range, *rule);
  }

  void apply_late_buckets() {
    for (std::size_t bucket = late_.offset; bucket < late_.end(); ++bucket) apply(bucket, late_rule_);
    if (late_rule_) parts_.parameters.finish_update(*late_rule_);
    wait_for_node();
    late_in_flight_ = false;
  }

  SyncParts parts_;
  Exchange exchange_;
  Range late_;
  std::vector<std::size_t> eager_buckets_;

  // These belong to the step under way, and count eager buckets.
  std::optional<UpdateRule> rule_;
  std::size_t sent_ = 0;
  std::size_t applied_ = 0;

  // These belong to the step before.
  std::optional<UpdateRule> late_rule_;
  bool late_in_flight_ = false;
};

}  // namespace

std::unique_ptr<GradientSync> make_gradient_sync(const SyncParts& parts, const SyncOptions& options) {
  if (parts.fabric == nullptr) return std::make_unique<LocalUpdate>(parts);
  if (options.average_every) return make_model_averaging(parts, options);
  return std::make_unique<GradientAllreduce>(parts, options);
}

std::size_t late_gradient_bytes(const SyncParts& parts, const SyncOptions& options) {
  const std::vector<Bucket> buckets = plan_buckets(parts.network, options.exchange.bucket_bytes);
  const Range late = choose_late_buckets(parts, options, buckets);
  std::size_t bytes = 0;
  for (const Bucket& bucket : std::span(buckets).subspan(late.offset, late.size))
    bytes += bucket.range.size * sizeof(float);
  return bytes;
}

double summed_bytes_per_step(const SyncParts& parts, const SyncOptions& options) {
  const double bytes = parts.network.trained().size * size_of(options.exchange.wire);
  return options.average_every
             ? bytes * averaged_entries(parts.state, options).size() / *options.average_every
             : bytes;
}

}  // namespace trainer::comm
