#include "comm/sync/model_averaging.hpp"

#include <array>
#include <utility>
#include <vector>

#include "comm/sync/local_update.hpp"

namespace trainer::comm {
namespace {

/// When the ranks meet, the training state becomes its mean over them.
class ModelAveraging : public LocalUpdate {
 public:
  ModelAveraging(const SyncParts& parts, const SyncOptions& options)
      : LocalUpdate(parts),
        exchange_(*parts.fabric, parts.ranks.topology(), parts.network, options.exchange),
        averaged_(averaged_entries(parts.state, options)),
        period_(options.average_every.value()) {}

  int sync_period() const override { return period_; }
  std::optional<AllreduceAlgorithm> algorithm() const override { return exchange_.algorithm(); }

  void synchronize_replicas() override {
    const std::size_t buckets = exchange_.buckets().size();
    for (const StateEntry& entry : averaged_) {
      for (std::size_t bucket = 0; bucket < buckets; ++bucket)
        exchange_.start(bucket, parts().parameters.data(entry.buffer));
    }
    for (std::size_t i = 0; i < averaged_.size() * buckets; ++i) exchange_.wait();
    apply_sums(exchange_.scale());
    agree_on_loss_scale();
  }

 protected:
  const TrainingState& averaged() const { return averaged_; }

 private:
  /// The buffers hold sums over the ranks, which `scale` turns into means.
  virtual void apply_sums(float scale) {
    for (const StateEntry& entry : averaged_) parts().parameters.rescale(entry.buffer, scale);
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
};

/// Follows SlowMo (Wang et al., 2020) and DiLoCo (Douillard et al., 2023). The weights travel as their change
/// d since the last average, which 16 bits hold well enough. With u as Buffer::outer_momentum,
///   u = momentum * u + mean(d)
///   weight = last_average + mean(d) + momentum * u
/// Running statistics take only mean(d). The optimiser's own momentum does not travel, but starts again from
/// zero.
class OuterMomentum final : public ModelAveraging {
 public:
  OuterMomentum(const SyncParts& parts, const SyncOptions& options)
      : ModelAveraging(parts, options), momentum_(options.outer_momentum) {}

  void begin_step(const std::optional<UpdateRule>& rule) override {
    ModelAveraging::begin_step(rule);
    if (!std::exchange(has_trained_alone_, true))
      compute({add_scaled(Buffer::last_average, 0, Buffer::weights, 1)});
  }

  void synchronize_replicas() override {
    has_trained_alone_ = false;
    compute(add_last_average(1, -1));
    ModelAveraging::synchronize_replicas();
  }

 private:
  void apply_sums(float scale) override {
    std::vector<AddScaled> kernels = add_last_average(scale, 1);
    kernels.insert(kernels.begin(), add_scaled(Buffer::outer_momentum, momentum_, Buffer::weights, scale));
    for (const Parameter& parameter : parts().network.parameters) {
      if (is_statistic(parameter.role) || parameter.range.offset < parts().network.trained().offset) continue;
      kernels.push_back(
          add_scaled(Buffer::weights, 1, Buffer::outer_momentum, momentum_, parameter.padded()));
    }
    compute(kernels);
    parts().parameters.rescale(Buffer::momentum, 0);
    for (const StateEntry& entry : averaged())
      parts().parameters.rescale(entry.buffer, entry.has_statistics ? 1 : scale);
  }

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
    for (const StateEntry& entry : averaged()) {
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

  float momentum_;
  bool has_trained_alone_ = false;
};

}  // namespace

TrainingState averaged_entries(TrainingState state, const SyncOptions& options) {
  std::erase_if(state, [&](const StateEntry& entry) {
    return options.outer_momentum > 0 &&
           (entry.buffer == Buffer::momentum || entry.buffer == Buffer::outer_momentum);
  });
  return state;
}

std::unique_ptr<GradientSync> make_model_averaging(const SyncParts& parts, const SyncOptions& options) {
  if (options.outer_momentum > 0) return std::make_unique<OuterMomentum>(parts, options);
  return std::make_unique<ModelAveraging>(parts, options);
}

}  // namespace trainer::comm
