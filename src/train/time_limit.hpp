#pragma once

#include <algorithm>
#include <optional>

#include "support/clock.hpp"

namespace trainer {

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
