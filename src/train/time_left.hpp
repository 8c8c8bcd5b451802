#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>

#include "checkpoint/checkpoint.hpp"
#include "engine/run_plan.hpp"
#include "support/clock.hpp"

namespace trainer {

/// Collective. Returns the seconds of a step of `plan`, which is for the full image size, if the run is long
/// and its images are still smaller. No rule gives that time: with four times the pixels, a step may take
/// from hardly longer, on a GPU, to four times as long. The steps run on a replica of their own.
std::optional<double> time_full_size_step(Resources& resources, const RunPlan& plan, const RunState& state);

/// Says how far a run with `images` in its training set has come. The time left is for all of --epochs, and
/// there is none before the first step. An epoch's time grows with its pixels, from the latest speed to that
/// of `full_size_step`, or else in proportion.
TrainingProgress estimate_progress(const RunState& state, const Config& config, std::size_t images,
                                   std::optional<double> full_size_step = std::nullopt);

/// Says when to stop so that the checkpoint is on disk before the time is up.
class TimeLimit {
 public:
  /// The seconds count from now. Without them the limit is never near.
  explicit TimeLimit(std::optional<double> seconds = std::nullopt) : seconds_(seconds) {}

  void note_step(double seconds) { longest_step_ = std::max(longest_step_, seconds); }

  /// The step under way and one more may still run before the ranks agree to stop.
  bool is_near() const {
    if (!seconds_) return false;
    const double for_writing = std::clamp(*seconds_ / 10, 1.0, 60.0);
    return elapsed_.seconds() + 2 * longest_step_ + for_writing >= *seconds_;
  }

 private:
  std::optional<double> seconds_;
  double longest_step_ = 0;
  Stopwatch elapsed_;
};

}  // namespace trainer
