#include "engine/run_plan.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "data/images/decode.hpp"

namespace trainer {
namespace {

/// A run that only evaluates needs no optimiser.
TrainingState state_for(const BatchSplit& split, const Config& config) {
  const OptimizerOptions& optimizer = config.optimizer;
  if (split.batch_size == 0) return {weights_entry};
  TrainingState state{weights_entry, momentum_entry};
  if (uses_adamw(optimizer.kind())) state.push_back(second_moment_entry);
  if (optimizer.ema() > 0) state.push_back(moving_average_entry);
  if (config.communication.outer_momentum() > 0 && split.ranks > 1) state.push_back(outer_momentum_entry);
  return state;
}

Network network_to_train(const ModelCard& card, Freeze freeze) {
  Network network = build_network(card);
  if (freeze != Freeze::none)
    freeze_stages(network, static_cast<int>(freeze) - static_cast<int>(Freeze::stem));
  return network;
}

void plan_training_input(const Config& config, LoaderOptions& loader) {
  const AugmentationOptions& options = config.augmentation;
  const Augment augment = config.data.augment();
  loader.transform = augment == Augment::standard   ? Transform::random_crop
                     : augment == Augment::pad_crop ? Transform::pad_crop
                                                    : Transform::resize;
  loader.min_crop_area = options.crop_scale();
  loader.augmentation = {options.trivial_augment(), options.random_erase(), options.mixup(),
                         options.cutmix()};
  loader.shuffle = true;
  loader.balance_classes = config.data.balance_classes();
}

void plan_validation_input(const ValidationInput& input, LoaderOptions& loader) {
  loader.image_size = input.image_size;
  loader.transform = input.crop < 1 ? Transform::center_crop : Transform::resize;
  loader.center_share = input.crop;
}

}  // namespace

LoaderOptions plan_loader(const Resources& resources, const ModelCard& card, Mode mode, int batch_size) {
  const DataOptions& options = resources.spec.data;
  gpu::Gpu* const gpu = resources.device->gpu();
  const int threads = options.num_workers().value();
  const std::size_t costliest = decoding_bytes(resources.data.traits.costliest);
  LoaderOptions loader{
      .image_size = card.image_size,
      .batch_size = batch_size,
      .decoding = {card.decode, card.grey_range, resources.spec.pixels.grey_range.is_given()},
      .preprocessing = card.preprocessing,
      .seed = static_cast<std::uint64_t>(resources.spec.training.seed()),
      .threads = threads,
      .io_threads = options.io_threads().value(),
      .skip_bad_images = options.skip_bad_images(),
      // Large images can be decoded one at a time, so this is the least that will do.
      .decoding_bytes = costliest + threads * std::min(costliest, small_image_bytes),
      .on_thread_start = resources.data.reads.on_thread_start};
  if (mode == Mode::training) {
    plan_training_input(resources.spec, loader);
  } else {
    plan_validation_input(card.validation, loader);
  }
  if (gpu != nullptr)
    loader.allocate_pinned = [gpu](std::size_t bytes) { return gpu->allocate_pinned(bytes); };
  return loader;
}

BatchSequence batches_of_rank(std::size_t images, std::size_t batch_size, const Communicator& ranks) {
  const std::size_t batches = (images + batch_size - 1) / batch_size;
  return {.first = ranks.rank() * batch_size,
          .stride = ranks.size() * batch_size,
          .batches = (batches + ranks.size() - 1 - ranks.rank()) / ranks.size()};
}

RunPlan plan_run(const Resources& resources, const ModelCard& card, const BatchSplit& split) {
  return plan_run(resources, card, split,
                  resources.data.validation ? resources.spec.training.val_batch_size() : 0);
}

RunPlan plan_run(const Resources& resources, const ModelCard& card, const BatchSplit& split,
                 int validation_batch) {
  return {.card = card,
          .split = split,
          .backend = {.network = network_to_train(card, resources.spec.model.freeze()),
                      .training_batch = split.batch_size,
                      .evaluation_batch = validation_batch,
                      .precision = resources.device->precision(),
                      .accumulates = split.batches > 1,
                      .label_smoothing = static_cast<float>(resources.spec.optimizer.label_smoothing()),
                      .norm_group = resources.device->norm_group(),
                      .state = state_for(split, resources.spec),
                      .evaluation_network = build_network(card, card.validation.image_size),
                      .uses_muon = resources.spec.optimizer.kind() == OptimizerKind::muon,
                      .muon_group = resources.device->muon_group(),
                      .uses_lars = resources.spec.optimizer.kind() == OptimizerKind::lars},
          .training_loader = plan_loader(resources, card, Mode::training, split.batch_size),
          .validation_loader = plan_loader(resources, card, Mode::evaluation, validation_batch)};
}

RunPlan with_training_size(RunPlan plan, int image_size) {
  const int first_trained_layer = plan.network().first_trained_layer;
  plan.backend.network = build_network(plan.card, image_size);
  plan.backend.network.freeze_before(first_trained_layer);
  plan.training_loader.image_size = image_size;
  plan.validation_loader.image_size = at_training_size(plan.card, image_size).validation.image_size;
  plan.backend.evaluation_network = build_network(plan.card, plan.validation_loader.image_size);
  return plan;
}

void require_usable_batches(const Resources& resources, const RunPlan& plan) {
  if (!plan.trains()) return;
  const BatchSplit& split = plan.split;
  if (const auto& training = resources.data.training; training && training->size() < split.images()) {
    throw InputError(
        fmt::format("{} has {} images, fewer than one global batch of {} ({} rank(s) x {} batch(es) x "
                    "{}); lower --batch-size or use fewer ranks",
                    resources.spec.data.train_dir(), training->size(), split.images(), split.ranks,
                    split.batches, split.batch_size));
  }
  if (plan.network().has_frozen_backbone()) return;
  const NormGroup* const group = plan.backend.norm_group;
  const std::size_t normalized_together =
      static_cast<std::size_t>(split.batch_size) * (group != nullptr ? group->size() : 1);
  if (normalized_together * plan.network().head().input.shape.pixels() < 2) {
    throw InputError(
        "batch norm would see one value a channel in the last layers; raise --batch-size or --image-size");
  }
}

}  // namespace trainer
