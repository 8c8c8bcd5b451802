#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/update_rule.hpp"
#include "config/batch_split.hpp"
#include "config/config.hpp"

namespace trainer {

/// This rate takes as much work as any other, and is too small to diverge on any number of ranks.
inline constexpr UpdateRule benchmark_rule{.rate = 1e-4F, .momentum = 0.9F, .weight_decay = 5e-5F};

/// Gives the learning rate of each step. docs/recipes.md has the formulas.
class LearningRateSchedule {
 public:
  /// `config` must outlive the schedule.
  LearningRateSchedule(const Config& config, const BatchSplit& split);

  /// Returns --lr, or else --base-lr for each batch of a step.
  double peak() const;
  /// Returns the share of the peak from which warm-up rises.
  double warmup_start() const;
  double warmup_epochs() const { return warmup_epochs_; }
  /// Returns the rate for `step` of the `steps` in `epoch`. Steps and epochs count from 0.
  double at(int epoch, std::size_t step, std::size_t steps) const;

 private:
  const ScheduleOptions& options_;
  int epochs_;
  double warmup_epochs_;
  int rank_batches_;   ///< The batches that a rank accumulated when the run began.
  int scaling_ranks_;  ///< The number of ranks that the rate grows with.
};

/// Throws InputError if the warm-up that was asked for leaves nothing of the decay that was.
void require_room_for_decay(const Config& config);

/// Returns the rule for the step that follows `steps_done` others.
UpdateRule optimizer_at(double rate, std::int64_t steps_done, const Config& config,
                        bool warms_up_average = true);

/// Returns the image size that `epoch` trains at. Epochs count from 0. docs/recipes.md has the formula.
int image_size_at(int epoch, const Config& config);

}  // namespace trainer
