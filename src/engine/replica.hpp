#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/run_plan.hpp"
#include "engine/step.hpp"
#include "measure/timeline.hpp"

namespace trainer {

/// One rank's copy of the model, opened for one RunPlan, with the loaders that feed it and the step that
/// trains it.
class Replica {
 public:
  /// Collective. Throws SharedError if the plan cannot work or does not fit. Without a `timeline_path` it
  /// records no timeline. The training state starts as zeros.
  Replica(Resources& resources, RunPlan plan, const comm::SyncOptions& sync,
          const std::string& timeline_path);
  Replica(const Replica&) = delete;
  Replica& operator=(const Replica&) = delete;

  const RunPlan& plan() const { return plan_; }
  Backend& backend() { return *backend_; }
  /// Returns null unless the plan trains on a data set.
  const Loader* dataset_loader() const { return resources_.data.training ? training_loader_.get() : nullptr; }
  /// The plan must evaluate.
  Loader& validation_loader() { return validation_features_ ? *validation_features_ : *validation_loader_; }

  /// Returns a copy of one buffer, or of the whole training state.
  std::vector<float> read(Buffer buffer);
  HostState read_state();
  /// Collective. Writes rank 0's `values` to every rank's buffer.
  void broadcast(Buffer buffer, std::vector<float> values);
  /// Collective. Does the same for the plan's whole training state. What rank 0's `state` lacks starts anew:
  /// a moving average as the weights, and anything else as zeros.
  void broadcast_state(HostState state);

  bool has_moving_average() const;
  /// Returns a copy of the weights that validation scores: their moving average, if the plan has one.
  std::vector<float> read_validated_weights() {
    return read(has_moving_average() ? Buffer::moving_average : Buffer::weights);
  }

  // The rest is for a plan that trains.

  /// Has the loader start on this rank's batches for `steps` steps, from `position` in the epoch's order.
  void start_epoch(int epoch, std::size_t position, std::size_t steps);
  /// Returns the number of whole steps from `position` on. The rest of the epoch is dropped.
  std::size_t steps_from(std::size_t position) const;
  /// Collective. Has both splits come as features from now on, as far as cache_features() allows. Only the
  /// first call does anything. Returns the floating-point operations that training's took.
  double use_cached_features(const std::function<bool()>& should_stop);
  /// Returns what a step computes for each image.
  double flops_per_image() const {
    return training_features_ ? plan_.network().head_flops() : plan_.network().training_flops();
  }
  Step& step() { return step_.value(); }
  /// Collective. Applies what is left of the last step, and writes the timeline.
  void finish_steps();

  /// Collective. Exchanges gradients in another way from the next step on. No bucket may be in flight.
  void set_sync_options(const comm::SyncOptions& options);
  const comm::SyncOptions& sync_options() const { return sync_options_; }
  StepParts step_parts() {
    return {plan_.network(), backend_->compute(), *sync_, resources_.job.ranks, *tracer_};
  }
  comm::SyncParts sync_parts();

 private:
  void open_loaders(std::size_t spare_bytes);
  Loader& training_loader() { return training_features_ ? *training_features_ : *training_loader_; }

  Resources& resources_;
  RunPlan plan_;
  comm::SyncOptions sync_options_;
  std::unique_ptr<comm::SharedNode> node_;
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Timeline> timeline_;
  std::unique_ptr<StepListener> tracer_;
  std::unique_ptr<comm::GradientSync> sync_;
  std::unique_ptr<Loader> training_loader_;  ///< It comes after the timeline, which its threads call.
  std::unique_ptr<Loader> validation_loader_;
  /// Cached features take the memory that the cache of files would, since those are then not read.
  std::size_t cache_bytes_ = 0;
  bool has_tried_caching_ = false;
  std::unique_ptr<Loader> training_features_, validation_features_;
  std::optional<Step> step_;
};

}  // namespace trainer
