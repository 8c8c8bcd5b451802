#pragma once

#include <memory>
#include <optional>

#include "checkpoint/checkpoint.hpp"
#include "engine/replica.hpp"
#include "measure/recorder.hpp"

namespace trainer {

/// What the ranks together spent on computing a frozen backbone's features.
struct FeatureCost {
  double flops = 0;
  double seconds = 0;
};

/// An open run of `train`, `bench`, `eval` or `predict`: this rank's replica, and the run's record. All that
/// can involve other ranks is collective, and throws SharedError for what a user can get wrong.
class Session {
 public:
  /// Checks that the plan fits, opens it, writes the first record and prints the rank table.
  Session(Resources& resources, RunPlan plan);

  Resources& resources() { return resources_; }
  /// The reference lasts until replan().
  Replica& replica() { return *replica_; }
  Recorder& recorder() { return recorder_; }

  /// Does what --autotune asks for, once the weights are in place, and notes the choice in the record.
  std::optional<Tuning> tune(const std::optional<Tuning>& saved = std::nullopt);

  /// Goes on with another plan for the same parameters, such as one for another image size. The training
  /// state, the tuning and the record carry over. Call it between epochs.
  void replan(RunPlan plan);
  /// Collective. Calls the Replica's function of this name, and tells the recorder.
  FeatureCost use_cached_features(const std::function<bool()>& should_stop);

 private:
  Resources& resources_;
  std::unique_ptr<Replica> replica_;
  Recorder recorder_;
};

}  // namespace trainer
