#include "train/announce.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "support/environment.hpp"
#include "support/progress.hpp"

namespace trainer {
namespace {

namespace fs = std::filesystem;

std::string place_of(const RunState& state) {
  return fmt::format("epoch {}, after step {}", state.epoch() + 1, state.position / state.deal.images());
}

std::string describe_rate(const Config& config, const Deal& deal) {
  const double peak = peak_rate(config, deal);
  std::string text = fmt::format("{:g}", peak);
  if (const double start = peak * warmup_start(config, deal); config.warmup_epochs > 0 && start < peak)
    text = fmt::format("from {:g} to {:g} in {:g} epoch(s)", start, peak, config.warmup_epochs);
  if (config.lr_schedule == "cosine") return text + ", then down a cosine to 0";
  if (config.lr_steps.empty() || config.lr_steps.front() >= config.epochs) return text;
  return fmt::format("{}, times {:g} after epoch(s) {}", text, config.lr_gamma,
                     fmt::join(config.lr_steps, ", "));
}

void announce_target(const std::vector<EpochSummary>& epochs, double top1) {
  if (const std::optional<TimeToTarget> time = time_to_target(epochs, top1)) {
    print_line(fmt::format(
        "Reached the target of {:g}% top-1 in epoch {}, after {:.1f} s of training and validation",
        100 * top1, time->epoch, time->seconds));
  } else if (top1 > 0) {
    print_line(
        fmt::format("The target of {:g}% top-1 was not reached in {} epoch(s)", 100 * top1, epochs.size()));
  }
}

}  // namespace

std::string describe_course(const RunState& state, const Config& config, std::size_t images) {
  const std::size_t steps = images / state.deal.images();
  const std::size_t left = (images - std::min(state.position, images)) / state.deal.images() +
                           steps * (config.epochs - state.epoch() - 1);
  return fmt::format(
      "Optimiser: {}, {}momentum {:g}, decay {:g}{}, label smoothing {:g}\nRate: {}\nSteps: {} an epoch, {} "
      "{}",
      config.optimizer, config.nesterov ? "Nesterov " : "", config.momentum, config.wd,
      config.no_decay_norm_bias ? " except on batch norm and biases" : "", config.label_smoothing,
      describe_rate(config, state.deal), steps, left,
      state.steps > 0 ? "left" : fmt::format("in {} epoch(s)", config.epochs));
}

void warn_of_endless_warmup(const Config& config) {
  if (config.lr_schedule == "cosine" && config.warmup_epochs >= config.epochs) {
    print_warning(fmt::format("--warmup-epochs {:g} covers all of --epochs {}, so the cosine never begins",
                              config.warmup_epochs, config.epochs));
  }
}

void announce_already_finished(const RunState& state, const Config& config, const fs::path& checkpoint) {
  announce_target(state.epochs, config.target_accuracy);
  print_line(
      fmt::format("This run has already finished its {} epoch(s): {}. To go on, raise {}; to start "
                  "anew, choose another --checkpoint-format.",
                  state.epoch(), checkpoint.string(),
                  state.epochs.back().reaches(config.target_accuracy) ? "--target-accuracy" : "--epochs"));
}

void announce_unused_weights(const RunState& state, const Config& config, const fs::path& checkpoint) {
  if (config.init_weights.empty()) return;
  if (config.init_weights == state.init_weights) {
    print_line(fmt::format("--init-weights {} is not read again: the checkpoint began with it",
                           config.init_weights));
    return;
  }
  print_warning(
      fmt::format("--init-weights {} is not used, since there is a checkpoint, {}, and nothing shows "
                  "that it began with those weights; to fine-tune them, choose another --checkpoint-format",
                  config.init_weights, checkpoint.string()));
}

void announce_resume(const RunState& state, const fs::path& checkpoint) {
  print_line(fmt::format("Resuming from {}: {}", checkpoint.string(), place_of(state)));
}

void announce_epoch(const EpochSummary& epoch, int epochs) {
  std::string line = fmt::format("Epoch {}/{}  {:.1f} s  {:.1f} img/s  loss {:.4f}  top-1 {:.2f}%",
                                 epoch.epoch, epochs, epoch.seconds, epoch.training.images / epoch.seconds,
                                 epoch.training.loss, 100 * epoch.training.top1);
  if (const auto& validation = epoch.validation) {
    line += fmt::format("  |  val loss {:.4f}  top-1 {:.2f}%  top-5 {:.2f}%", validation->loss,
                        100 * validation->top1, 100 * validation->top5);
  }
  print_line(line);
}

void announce_stop(const RunState& state, std::string_view reason, const fs::path& checkpoint,
                   const std::string& checkpoint_format) {
  print_line(
      fmt::format("Stopped early in {}, since {}. Checkpoint: {}\n"
                  "To continue, from this or another job, run the same command with --checkpoint-format {}",
                  place_of(state), reason, checkpoint.string(),
                  shell_quoted(fs::absolute(checkpoint_format).lexically_normal())));
}

void announce_totals(const RunState& state, const fs::path& checkpoint, const Recorder& recorder) {
  if (state.skipped_images > 0)
    print_warning(fmt::format("skipped a bad image {} time(s)", state.skipped_images));
  announce_target(state.epochs, recorder.record().target_top1);
  print_line("Checkpoint: " + checkpoint.string());
  print_line("Record: " + recorder.path().string());
  double seconds = 0;
  for (const EpochSummary& epoch : state.epochs) seconds += epoch.seconds;
  print_line(fmt::format("Epoch_time: {:.3f}", seconds));

  const Record& record = recorder.record();
  std::vector<double> rates = record.step_seconds;
  for (double& rate : rates) rate = record.images_per_step / rate;
  if (!rates.empty()) print_total_rate(record, rates);
}

}  // namespace trainer
