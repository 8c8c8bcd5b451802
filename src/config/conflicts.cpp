#include "config/conflicts.hpp"

#include <fmt/format.h>

#include <array>

#include "support/error.hpp"

namespace trainer {
namespace {

void refuse_both(const std::string& first, const std::string& second, const char* reason) {
  throw InputError(fmt::format("{} and {} exclude each other, since {}; drop one", first, second, reason));
}

void exclude(const AnyOption& first, const AnyOption& second, const char* reason) {
  if (!first.is_default() && !second.is_default()) refuse_both(first.flag(), second.flag(), reason);
}

void check_communication(const CommunicationOptions& options) {
  exclude(options.fp16_allreduce, options.bf16_allreduce, "gradients travel in one type");
  exclude(options.use_adasum, options.predivide_factor, "Adasum takes no sum to divide");
  if (options.use_adasum() && options.algorithm() == AllreduceAlgorithm::library)
    refuse_both("--use-adasum", "--allreduce-algorithm library", "neither MPI nor NCCL has Adasum");
  for (const AnyOption* of_gradients :
       std::array<const AnyOption*, 4>{&options.fp16_allreduce, &options.bf16_allreduce, &options.use_adasum,
                                       &options.predivide_factor}) {
    exclude(options.average_every, *of_gradients, "ranks that train alone exchange no gradients");
  }
  exclude(options.average_every, options.sync_batch_norm, "ranks that train alone share no statistics");
  if (options.outer_momentum() > 0 && options.average_every() == 0)
    throw InputError("--outer-momentum has no effect without --average-every; add that, or drop it");
}

void drop_idle(AnyOption& idle, const AnyOption& cause, const std::string& refusal) {
  if (!idle.is_default() && cause.source() <= idle.source()) throw InputError(refusal);
  idle.reset();
}

void resolve_optimizer(OptimizerOptions& optimizer, const ScheduleOptions& schedule) {
  if (optimizer.kind() != OptimizerKind::lars) {
    drop_idle(optimizer.lars_trust, optimizer.kind,
              "--lars-trust has no effect without --optimizer lars; add that, or drop it");
  }
  if (!uses_adamw(optimizer.kind())) return;
  if (optimizer.kind() == OptimizerKind::adamw)
    drop_idle(optimizer.nesterov, optimizer.kind, "--nesterov has no effect on --optimizer adamw; drop it");
  if (optimizer.momentum() == 1)
    throw InputError("--momentum is AdamW's beta1, which must be below 1; lower it");
  if (!schedule.lr() && !schedule.base_lr.is_given()) {
    throw InputError(optimizer.kind() == OptimizerKind::adamw
                         ? "the default rate is SGD's, and far too high for AdamW; give --lr, such as 0.001"
                         : "the default rate is SGD's, and does not suit Muon; give --lr, such as 0.01");
  }
}

void resolve_schedule(ScheduleOptions& schedule) {
  if (schedule.decay() != LrSchedule::step) {
    const std::string refusal = fmt::format(
        "--lr-steps and --lr-gamma have no effect on --lr-schedule {}; drop them", schedule.decay.text());
    drop_idle(schedule.milestones, schedule.decay, refusal);
    drop_idle(schedule.gamma, schedule.decay, refusal);
  }
  if (schedule.decay() != LrSchedule::poly) {
    drop_idle(schedule.power, schedule.decay,
              "--lr-power has no effect without --lr-schedule poly; add that, or drop it");
  }
}

void resolve_data(DataOptions& data, AugmentationOptions& augmentation) {
  if (data.augment() != Augment::standard) {
    drop_idle(augmentation.crop_scale, data.augment,
              fmt::format("--crop-scale has no effect on --augment {}; drop it", data.augment.text()));
  }
  if (augmentation.start_image_size() >= data.image_size()) {
    drop_idle(augmentation.start_image_size, data.image_size,
              fmt::format("--start-image-size must be below --image-size, which is {}; lower or drop it",
                          data.image_size()));
  }
  if (data.val_fraction() == 0 || data.val_dir().empty()) return;
  if (data.val_dir.source() == data.val_fraction.source())
    refuse_both("--val-fraction", "--val-dir", "each names the validation images");
  if (data.val_dir.source() > data.val_fraction.source()) return data.val_fraction.reset();
  data.val_dir.reset();
  if (data.val_labels.source() < data.val_fraction.source()) data.val_labels.reset();
}

/// A training's file names both splits, and then validation's is meant.
void choose_split_to_score(DataOptions& data) {
  if (data.train_dir().empty() || data.val_dir().empty()) return;
  constexpr Source::Kind typed = Source::Kind::command_line;
  if (data.train_dir.source().kind != typed) return data.train_dir.reset();
  if (data.val_dir.source().kind == typed)
    throw InputError("trainer eval scores --val-dir or the held-out part of --train-dir; drop one of them");
  data.val_dir.reset();
  data.val_labels.reset();
}

}  // namespace

void require_inputs(Config& config) {
  const DataOptions& data = config.data;
  if (config.command == Command::eval) choose_split_to_score(config.data);
  const auto require = [&](Command command, bool condition, const std::string& refusal) {
    if (contains(command, config.command) && !condition) throw InputError(refusal);
  };
  const bool has_training = !data.train_dir().empty(), has_weights = !config.evaluation.weights().empty();
  const bool validates = !data.val_dir().empty() || data.val_fraction() > 0;
  const bool has_batch = config.training.batch_size().images.has_value();
  require(Command::train, has_training,
          "there is nothing to train on; give --train-dir, or time random data with trainer bench");
  require(Command::train, validates || config.output.mllog().empty(),
          "--mllog must log a validation accuracy; give --val-dir or --val-fraction");
  for (const AnyOption* option :
       std::initializer_list<const AnyOption*>{&config.training.target_accuracy, &config.training.patience,
                                               &config.training.best_by, &config.model.save_best}) {
    require(Command::train, validates || option->is_default(),
            option->flag() + " is about validation images; give --val-dir or --val-fraction");
  }
  require(Command::eval, has_weights && (validates || has_training),
          "trainer eval needs --weights FILE and --val-dir PATH");
  require(Command::predict, has_weights && !data.images().empty() && !config.output.predictions().empty(),
          "trainer predict needs --weights FILE, --images PATH and --predictions FILE");
  require(Command::io, has_training, "there is nothing to read; give --train-dir");
  require(Command::io, has_batch, "there is no model to fit, so --batch-size cannot be auto; give a number");
  require(Command::screen | Command::accept, has_batch,
          "all nodes must train the same batch, so --batch-size cannot be auto; give a number");
  require(Command::screen | Command::accept,
          !config.screen.baseline.is_given() || !config.screen.baseline().empty(),
          "--baseline is empty; name an earlier screen's record, or its folder");
}

void resolve_conflicts(Config& config) {
  check_communication(config.communication);
  resolve_optimizer(config.optimizer, config.schedule);
  resolve_schedule(config.schedule);
  resolve_data(config.data, config.augmentation);
  exclude(config.model.freeze, config.communication.sync_batch_norm, "frozen layers take no statistics");
  if (!config.model.init_weights().empty()) {
    drop_idle(config.model.zero_init_residual, config.model.init_weights,
              "--zero-init-residual has no effect on --init-weights; drop one of them");
  }
}

}  // namespace trainer
