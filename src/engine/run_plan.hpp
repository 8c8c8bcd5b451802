// Plans a run from its Resources. Nothing here allocates tensors or talks to other ranks.
#pragma once

#include "backend/plan.hpp"
#include "config/batch_split.hpp"
#include "data/loader.hpp"
#include "engine/resources.hpp"
#include "weights/model_card.hpp"

namespace trainer {

struct RunPlan {
  ModelCard card;
  BatchSplit split;  ///< Its batch size is 0 in a run that only evaluates.
  Plan backend;
  LoaderOptions training_loader;
  LoaderOptions validation_loader;

  const Network& network() const { return backend.network; }
  int training_size() const { return network().image().width; }
  bool trains() const { return split.batch_size > 0; }
};

LoaderOptions plan_loader(const Resources& resources, const ModelCard& card, Mode mode, int batch_size);

/// Returns this rank's part of one pass over `images` in order, where the ranks take the batches in turn.
BatchSequence batches_of_rank(std::size_t images, std::size_t batch_size, const Communicator& ranks);

/// The plan evaluates if there are validation images.
RunPlan plan_run(const Resources& resources, const ModelCard& card, const BatchSplit& split);
/// The plan evaluates in batches of `validation_batch`, unless that is 0.
RunPlan plan_run(const Resources& resources, const ModelCard& card, const BatchSplit& split,
                 int validation_batch);

/// Returns the plan for another size of the training images, which validation follows. Its card stays that of
/// the whole run, so the memory plan still checks that the full size will fit.
RunPlan with_training_size(RunPlan plan, int image_size);

/// Throws InputError if the batches are too large for the training set, or too small for batch norm.
void require_usable_batches(const Resources& resources, const RunPlan& plan);

}  // namespace trainer
