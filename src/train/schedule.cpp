#include "train/schedule.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "support/error.hpp"

namespace trainer {
namespace {

/// Adasum scales each step by how far the ranks agree, so its rate does not grow with their number.
int counted(int ranks, const Config& config) { return config.use_adasum ? 1 : ranks; }

}  // namespace

Deal deal_for(const Config& config, int ranks, int auto_batch) {
  Deal deal{config.has_auto_batch() ? auto_batch : config.batch_size, config.batches_per_allreduce, ranks,
            ranks};
  if (config.global_batch_size == 0) return deal;
  if (config.global_batch_size % deal.total_batches() != 0) {
    throw InputError(
        fmt::format("--global-batch-size {} does not divide among {} rank(s) with {} batch(es) each; use a "
                    "multiple of {}",
                    config.global_batch_size, ranks, deal.batches, deal.total_batches()));
  }
  deal.batch_size = config.global_batch_size / deal.total_batches();
  return deal;
}

double peak_rate(const Config& config, const Deal& deal) {
  // Resuming on other ranks keeps these two, but not a rank's batches.
  const int first_batches = deal.total_batches() / deal.warmup_ranks;
  return config.lr > 0 ? config.lr : config.base_lr * (first_batches * counted(deal.warmup_ranks, config));
}

double warmup_start(const Config& config, const Deal& deal) {
  return config.warmup_start < 0 ? 1.0 / counted(deal.warmup_ranks, config) : config.warmup_start;
}

double learning_rate(const Config& config, const Deal& deal, int epoch, std::size_t step, std::size_t steps) {
  const double peak = peak_rate(config, deal);
  const double warmup = config.warmup_epochs;
  const double begins = epoch + static_cast<double>(step) / steps;
  const double ends = epoch + (step + 1.0) / steps;
  const bool cosine = config.lr_schedule == "cosine";

  // The reference script's warm-up goes on rising to the end of its last epoch, even past the peak.
  if (!cosine && config.warmup_start < 0 && epoch < warmup) {
    const int ranks = counted(deal.warmup_ranks, config);
    return peak * (1 + ends / warmup * (ranks - 1)) / ranks;
  }
  if (begins < warmup) return peak * std::lerp(warmup_start(config, deal), 1.0, std::min(ends / warmup, 1.0));
  if (cosine)
    return peak * (1 + std::cos(std::numbers::pi * (begins - warmup) / (config.epochs - warmup))) / 2;
  return peak * std::pow(config.lr_gamma,
                         std::ranges::count_if(config.lr_steps, [&](int at) { return at <= epoch; }));
}

Sgd optimizer_at(double rate, const Config& config) {
  return {.rate = static_cast<float>(rate),
          .momentum = static_cast<float>(config.momentum),
          .weight_decay = static_cast<float>(config.wd),
          .nesterov = config.nesterov,
          .decays_vectors = !config.no_decay_norm_bias,
          .lars_trust = config.optimizer == "lars" ? static_cast<float>(config.lars_trust) : 0};
}

}  // namespace trainer
