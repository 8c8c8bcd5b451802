#pragma once

#include <cstddef>

#include "backend/backend.hpp"
#include "train/config.hpp"

namespace trainer {

/// How one step's images are dealt out.
struct Deal {
  int batch_size = 0;  ///< Images that batch norm sees together
  int batches = 1;     ///< That each rank accumulates
  int ranks = 1;
  /// The ranks that warm-up ramps up to. It differs from `ranks` in a run that resumed on another number.
  int warmup_ranks = 1;

  int total_batches() const { return batches * ranks; }
  std::size_t images() const { return static_cast<std::size_t>(batch_size) * total_batches(); }
};

/// `auto_batch` is what --batch-size auto stands for. Throws InputError if --global-batch-size does not
/// divide.
Deal deal_for(const Config& config, int ranks, int auto_batch = 0);

/// --lr, or else --base-lr for each batch of a step.
double peak_rate(const Config& config, const Deal& deal);
/// The share of the peak rate from which warm-up rises.
double warmup_start(const Config& config, const Deal& deal);
/// For `step` of the `steps` in `epoch`, which both count from 0. docs/recipes.md has the formulas.
double learning_rate(const Config& config, const Deal& deal, int epoch, std::size_t step, std::size_t steps);

Sgd optimizer_at(double rate, const Config& config);

}  // namespace trainer
