#pragma once

#include <optional>

#include "checkpoint/checkpoint_store.hpp"
#include "train/observers/observer.hpp"
#include "train/session.hpp"
#include "train/time_left.hpp"

namespace trainer {

/// Holds what rank 0 alone needs to train.
struct RootServices {
  RootServices(TimeLimit time_limit, CheckpointStore store)
      : time_limit(time_limit), store(std::move(store)) {}

  TimeLimit time_limit;
  CheckpointStore store;
  std::vector<std::unique_ptr<EpochObserver>> observers;
  std::optional<double> full_size_step;  ///< What time_full_size_step() gave.
};

/// Collective. Trains and validates from `start` until the run is finished or the ranks agree to stop, and
/// saves it either way. Only rank 0 has `root`, and tensors in `start`.
ExitCode run_epochs(Session& session, Checkpoint start, RootServices* root);

}  // namespace trainer
