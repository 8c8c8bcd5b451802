#include "train/schedule.hpp"

#include <fmt/format.h>

#include "support/error.hpp"

namespace trainer {

Deal deal_for(const Config& config, int ranks) {
  Deal deal{config.batch_size, config.batches_per_allreduce, ranks, ranks};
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

double learning_rate(const Config& config, const Deal& deal, int epoch, std::size_t step, std::size_t steps) {
  const double peak = config.base_lr * deal.total_batches();
  if (epoch < config.warmup_epochs) {
    const double progress = (epoch + (step + 1.0) / steps) / config.warmup_epochs;
    return peak * (1 + progress * (deal.warmup_ranks - 1)) / deal.warmup_ranks;
  }
  return peak * (epoch < 30 ? 1 : epoch < 60 ? 0.1 : epoch < 80 ? 0.01 : 0.001);
}

}  // namespace trainer
