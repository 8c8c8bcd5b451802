#include "train/messages.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "support/progress.hpp"
#include "support/text.hpp"
#include "train/schedule.hpp"

namespace trainer {
namespace {

namespace fs = std::filesystem;

std::string describe_position(const RunState& state) {
  return fmt::format("epoch {}, after step {}", state.epoch() + 1, state.position / state.split.images());
}

std::string describe_rate(const Config& config, const BatchSplit& split) {
  const ScheduleOptions& options = config.schedule;
  const LearningRateSchedule schedule(config, split);
  const double peak = schedule.peak();
  std::string text = fmt::format("{:g}", peak);
  if (const double start = peak * schedule.warmup_start(); schedule.warmup_epochs() > 0 && start < peak)
    text = fmt::format("from {:g} to {:g} in {:g} epoch(s)", start, peak, schedule.warmup_epochs());
  if (options.decay() == LrSchedule::cosine) return text + ", then down a cosine to 0";
  if (options.decay() == LrSchedule::poly)
    return fmt::format("{}, then down a polynomial of power {:g} to 0", text, options.power());
  const std::vector<int>& milestones = options.milestones();
  if (milestones.empty() || milestones.front() >= config.training.epochs()) return text;
  return fmt::format("{}, times {:g} after epoch(s) {}", text, options.gamma(), fmt::join(milestones, ", "));
}

/// Returns a line such as "Sizes: 32 px, 48 px from epoch 6, 64 px from epoch 9", if the size changes.
std::string describe_sizes(const Config& config) {
  if (!config.augmentation.start_image_size()) return "";
  std::string line = fmt::format("Sizes: {} px", image_size_at(0, config));
  for (int epoch = 1; epoch < config.training.epochs(); ++epoch) {
    if (const int size = image_size_at(epoch, config); size != image_size_at(epoch - 1, config))
      line += fmt::format(", {} px from epoch {}", size, epoch + 1);
  }
  return line + "\n";
}

void print_target(const std::vector<EpochSummary>& epochs, std::optional<double> top1) {
  if (!top1) return;
  const TimeToTarget time = time_to_target(epochs, *top1);
  print_line(
      time.reached
          ? fmt::format(
                "Reached the target of {:g}% top-1 in epoch {}, after {:.1f} s of training and validation",
                100 * *top1, time.epoch.value(), time.seconds.value_or(0))
          : fmt::format("The target of {:g}% top-1 was not reached in {} epoch(s)", 100 * *top1,
                        epochs.size()));
}

}  // namespace

std::string describe_training(const RunState& state, const Config& config, std::size_t images) {
  const std::size_t steps = images / state.split.images();
  const std::size_t left = (images - std::min(state.position, images)) / state.split.images() +
                           steps * (config.training.epochs() - state.epoch() - 1);
  const OptimizerOptions& optimizer = config.optimizer;
  return fmt::format(
      "Optimiser: {}, {}momentum {:g}, decay {:g}{}, label smoothing {:g}\nRate: {}\n{}Steps: {} an epoch, "
      "{} "
      "{}",
      name_of(optimizer.kind()), optimizer.nesterov() ? "Nesterov " : "", optimizer.momentum(),
      optimizer.weight_decay(), optimizer.no_decay_norm_bias() ? " except on batch norm and biases" : "",
      optimizer.label_smoothing(), describe_rate(config, state.split), describe_sizes(config), steps, left,
      state.steps > 0 ? "left" : fmt::format("in {} epoch(s)", config.training.epochs()));
}

void print_already_finished(const RunState& state, const Config& config, const fs::path& checkpoint) {
  const std::optional<double> target = config.training.target_accuracy();
  print_target(state.epochs, target);
  const bool reached = !state.epochs.empty() && state.epochs.back().reaches(target);
  print_line(
      fmt::format("This run has already finished its {} epoch(s): {}. To go on, raise {}; to start "
                  "anew, choose another --checkpoint-format.",
                  state.epoch(), checkpoint.string(),
                  reached                            ? "--target-accuracy"
                  : state.is_out_of_patience(config) ? "--patience"
                                                     : "--epochs"));
}

void print_resume(const RunState& state, const fs::path& checkpoint) {
  print_line(fmt::format("Resuming from {}: {}", checkpoint.string(), describe_position(state)));
}

void print_best(const RunState& state, const Config& config) {
  const EpochSummary* const best = best_epoch(state.epochs);
  const std::string& file = config.model.save_best();
  if (best == nullptr || (file.empty() && !config.training.patience())) return;
  if (state.epoch() < config.training.epochs() && state.is_out_of_patience(config)) {
    print_line(fmt::format("Stopped after epoch {}, since validation has not improved for {} epoch(s)",
                           state.epoch(), state.epoch() - best->epoch));
  }
  print_line(fmt::format(
      "Best epoch: {}, with top-1 {:.2f}%{}", best->epoch, 100 * best->val_top1.value(),
      best->val_class_mean ? fmt::format(" and a class mean of {:.2f}%", 100 * *best->val_class_mean) : ""));
}

void print_stop(const RunState& state, std::string_view reason, const fs::path& checkpoint,
                const std::string& checkpoint_format) {
  print_line(
      fmt::format("Stopped early in {}, since {}. Checkpoint: {}\n"
                  "To continue, from this or another job, run the same command with --checkpoint-format {}",
                  describe_position(state), reason, checkpoint.string(),
                  shell_quoted(fs::absolute(checkpoint_format).lexically_normal())));
}

void print_totals(const RunState& state, const fs::path& checkpoint, const Recorder& recorder) {
  if (state.skipped_images > 0)
    print_warning(fmt::format("skipped a bad image {} time(s)", state.skipped_images));
  const Record& record = recorder.record();
  const TrainingCost cost = cost_of(state.epochs);
  if (cost.seconds && cost.node_seconds && cost.flops) {
    print_line(fmt::format("Training and validation took {}: {:.3g} node-hours, for {:.3g} PFLOP of training",
                           format_duration(*cost.seconds), *cost.node_seconds / 3600, *cost.flops / 1e15));
  }
  if (record.target) print_target(state.epochs, record.target->top1);
  if (record.throughput) print_peak_and_energy(record);
  print_line("Checkpoint: " + checkpoint.string());
  print_line("Record: " + recorder.path().string());
  print_line(fmt::format("Epoch_time: {:.3f}", cost.training_seconds.value_or(0)));

  if (record.throughput) print_total_rate(record, recorder.step_rates());
}

}  // namespace trainer
