#include "comm/gradient_sync.hpp"

#include <array>
#include <span>
#include <utility>
#include <vector>

namespace trainer::comm {
namespace {

std::vector<Bucket> plan_local_buckets(const SyncParts& parts) {
  // A bucket of this size is still in the cache when backward has passed it.
  constexpr std::size_t bucket_bytes = 256 << 10;
  if (parts.parameters.prefers_early_updates()) return plan_buckets(parts.network, bucket_bytes);
  return {{parts.network.trained(), parts.network.first_trained_layer}};
}

/// Exchanges nothing, and applies each bucket as soon as backward has passed it.
class LocalUpdate : public GradientSync {
 public:
  explicit LocalUpdate(const SyncParts& parts) : parts_(parts), buckets_(plan_local_buckets(parts)) {}

  void begin_step(const std::optional<UpdateRule>& rule) override {
    rule_ = rule;
    applied_ = 0;
  }

  void after_backward(int layer) override {
    const std::size_t applied_before = applied_;
    while (applied_ < buckets_.size() && buckets_[applied_].first_layer >= layer) apply_next();
    if (applied_ > applied_before && applied_ < buckets_.size()) parts_.phases.enter(Phase::backward);
  }

  void finish_backward() override {
    while (applied_ < buckets_.size()) apply_next();
  }

 protected:
  const SyncParts& parts() const { return parts_; }

 private:
  void apply_next() {
    parts_.phases.enter(Phase::optimizer, static_cast<int>(applied_));
    if (rule_) parts_.parameters.update(buckets_[applied_].range, *rule_);
    if (++applied_ == buckets_.size() && rule_) parts_.parameters.finish_update(*rule_);
  }

  SyncParts parts_;
  std::vector<Bucket> buckets_;
  std::optional<UpdateRule> rule_;
  std::size_t applied_ = 0;
};

/// Returns the buffers that ranks which train alone send when they meet.
TrainingState averaged_entries(TrainingState state, const SyncOptions& options) {
  std::erase_if(state, [&](const StateEntry& entry) {
    return options.outer_momentum > 0 &&
           (entry.buffer == Buffer::momentum || entry.buffer == Buffer::outer_momentum);
  });
  return state;
}

/// Lets each rank train alone. When they meet, the training state becomes its mean over the ranks.
///
/// With an outer momentum (SlowMo: Wang et al., 2020; DiLoCo: Douillard et al., 2023), the weights travel as
/// their change d since the last average, which 16 bits hold well enough. With u as Buffer::outer_momentum,
///   u = outer_momentum * u + mean(d)
///   weight = last_average + mean(d) + outer_momentum * u
/// Running statistics take only mean(d). The optimiser's own momentum does not travel, but starts again from
/// zero.
class ModelAveraging final : public LocalUpdate {
 public:
  ModelAveraging(const SyncParts& parts, const SyncOptions& options)
      : LocalUpdate(parts),
        exchange_(*parts.fabric, parts.ranks.topology(), parts.network, options.exchange),
        averaged_(averaged_entries(parts.state, options)),
        period_(options.average_every.value()),
        outer_momentum_(options.outer_momentum) {}

  int sync_period() const override { return period_; }
  std::optional<AllreduceAlgorithm> algorithm() const override { return exchange_.algorithm(); }

  void begin_step(const std::optional<UpdateRule>& rule) override {
    LocalUpdate::begin_step(rule);
    if (outer_momentum_ > 0 && !std::exchange(has_trained_alone_, true))
      compute({add_scaled(Buffer::last_average, 0, Buffer::weights, 1)});
  }

  void synchronize_replicas() override {
    has_trained_alone_ = false;
    if (outer_momentum_ > 0) compute(add_last_average(1, -1));
    Parameters& parameters = parts().parameters;
    const std::size_t buckets = exchange_.buckets().size();
    for (const StateEntry& entry : averaged_) {
      for (std::size_t bucket = 0; bucket < buckets; ++bucket)
        exchange_.start(bucket, parameters.data(entry.buffer));
    }
    for (std::size_t i = 0; i < averaged_.size() * buckets; ++i) exchange_.wait();
    if (outer_momentum_ > 0) take_outer_step();
    for (const StateEntry& entry : averaged_)
      parameters.rescale(entry.buffer, outer_momentum_ > 0 && entry.has_statistics ? 1 : exchange_.scale());
    agree_on_loss_scale();
  }

 private:
  AddScaled add_scaled(Buffer to, float keep, Buffer from, float factor,
                       std::optional<Range> part = {}) const {
    const Range range = part.value_or(parts().network.trained());
    Parameters& parameters = parts().parameters;
    return {parameters.data(to) + range.offset, keep, parameters.data(from) + range.offset, factor,
            range.size};
  }

  /// Returns the kernels that add it to the weights and to their moving average.
  std::vector<AddScaled> add_last_average(float keep, float factor) const {
    std::vector<AddScaled> kernels;
    for (const StateEntry& entry : averaged_) {
      if (entry.has_statistics)
        kernels.push_back(add_scaled(entry.buffer, keep, Buffer::last_average, factor));
    }
    return kernels;
  }

  void compute(const std::vector<AddScaled>& kernels) const {
    parts().fabric->start({"outer momentum"}, [&](Task& task) {
      for (const AddScaled& kernel : kernels) task.compute(kernel);
    });
    parts().fabric->wait();
  }

  void take_outer_step() const {
    std::vector<AddScaled> kernels = add_last_average(exchange_.scale(), 1);
    kernels.insert(kernels.begin(),
                   add_scaled(Buffer::outer_momentum, outer_momentum_, Buffer::weights, exchange_.scale()));
    for (const Parameter& parameter : parts().network.parameters) {
      if (is_statistic(parameter.role) || parameter.range.offset < parts().network.trained().offset) continue;
      kernels.push_back(
          add_scaled(Buffer::weights, 1, Buffer::outer_momentum, outer_momentum_, parameter.padded()));
    }
    compute(kernels);
    parts().parameters.rescale(Buffer::momentum, 0);
  }

  /// All ranks take the most cautious state.
  void agree_on_loss_scale() {
    const LossScale own = parts().parameters.loss_scale();
    if (own.scale == 0) return;
    std::array<double, 3> least{own.scale, 1.0 * own.good_steps, -1.0 * own.skipped_steps};
    parts().ranks.minimum(least);
    parts().parameters.set_loss_scale(
        {static_cast<float>(least[0]), static_cast<int>(least[1]), -static_cast<int>(least[2])});
  }

  Exchange exchange_;
  TrainingState averaged_;
  int period_;
  float outer_momentum_;
  bool has_trained_alone_ = false;
};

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
  if (options.average_every) return std::make_unique<ModelAveraging>(parts, options);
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
