#include "train/schedule.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace trainer {

LearningRateSchedule::LearningRateSchedule(const Config& config, const BatchSplit& split)
    : options_(config.schedule),
      epochs_(config.training.epochs()),
      // Resuming on another number of ranks keeps these two, but changes split.batches.
      rank_batches_(split.total_batches() / split.warmup_ranks),
      // Adasum scales each step by how far the ranks agree, so its rate does not grow with their number.
      scaling_ranks_(config.communication.use_adasum() ? 1 : split.warmup_ranks) {}

double LearningRateSchedule::peak() const {
  return options_.lr().value_or(options_.base_lr() * (rank_batches_ * scaling_ranks_));
}

double LearningRateSchedule::warmup_start() const {
  return options_.warmup_start().value_or(1.0 / scaling_ranks_);
}

double LearningRateSchedule::at(int epoch, std::size_t step, std::size_t steps) const {
  const double warmup = options_.warmup_epochs();
  const double begins = epoch + static_cast<double>(step) / steps;
  const double ends = epoch + (step + 1.0) / steps;
  const bool cosine = options_.decay() == LrSchedule::cosine;

  // The reference script's warm-up goes on rising to the end of its last epoch, even past the peak.
  if (!cosine && !options_.warmup_start() && epoch < warmup)
    return peak() * (1 + ends / warmup * (scaling_ranks_ - 1)) / scaling_ranks_;
  if (begins < warmup) return peak() * std::lerp(warmup_start(), 1.0, std::min(ends / warmup, 1.0));
  if (cosine) return peak() * (1 + std::cos(std::numbers::pi * (begins - warmup) / (epochs_ - warmup))) / 2;
  const auto cuts =
      std::ranges::count_if(options_.milestones(), [&](int milestone) { return milestone <= epoch; });
  return peak() * std::pow(options_.gamma(), cuts);
}

Sgd optimizer_at(double rate, const OptimizerOptions& options) {
  return {.rate = static_cast<float>(rate),
          .momentum = static_cast<float>(options.momentum()),
          .weight_decay = static_cast<float>(options.weight_decay()),
          .nesterov = options.nesterov(),
          .decays_vectors = !options.no_decay_norm_bias(),
          .lars_trust = options.kind() == OptimizerKind::lars ? static_cast<float>(options.lars_trust()) : 0};
}

}  // namespace trainer
