#pragma once

#include <vector>

#include "comm/sync/gradient_sync.hpp"

namespace trainer::comm {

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
  static std::vector<Bucket> plan_local_buckets(const SyncParts& parts) {
    // A bucket of this size is still in the cache when backward has passed it.
    constexpr std::size_t bucket_bytes = 256 << 10;
    if (parts.parameters.prefers_early_updates()) return plan_buckets(parts.network, bucket_bytes);
    return {{parts.network.trained(), parts.network.first_trained_layer}};
  }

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

}  // namespace trainer::comm
