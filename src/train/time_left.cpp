#include "train/time_left.hpp"

#include <fmt/format.h>

#include <cmath>

#include "engine/replica.hpp"
#include "engine/sync_options.hpp"
#include "support/progress.hpp"
#include "train/schedule.hpp"

namespace trainer {

std::optional<double> time_full_size_step(Resources& resources, const RunPlan& plan, const RunState& state) {
  // The first step touches new memory. Together they cost a run at most a few percent.
  constexpr std::size_t trial_steps = 2, least_steps_left = 200;
  const Config& config = resources.spec;
  const std::size_t steps = resources.data.training.value().size() / plan.split.images();
  if (image_size_at(state.epoch(), config) == plan.training_size() ||
      steps * (config.training.epochs() - state.epoch()) < least_steps_left) {
    return std::nullopt;
  }
  if (resources.job.ranks.is_root())
    print_line(
        fmt::format("Timing a step at {} px, to tell how long the run will take", plan.training_size()));
  Replica replica(resources, plan, training_sync_options(config), /*timeline_path=*/"");
  const auto vote = [&] { return Votes{.stop = resources.job.signals.received()}; };
  Stopwatch clock;
  double seconds = 0;
  for (std::size_t step = 0; step < trial_steps; ++step) {
    if (step % steps == 0) replica.start_epoch(state.epoch(), 0, std::min(steps, trial_steps));
    const StepResult result = replica.step().run(optimizer_at(0, 0, config), vote);
    replica.backend().profiler().take_phase_seconds();  // This waits for the device.
    seconds = clock.lap();
    if (result.votes.stop) break;
  }
  replica.finish_steps();
  return seconds;
}

TrainingProgress estimate_progress(const RunState& state, const Config& config, std::size_t images,
                                   std::optional<double> full_size_step) {
  const std::size_t steps = std::max<std::size_t>(images / state.split.images(), 1);
  const double done = std::min(1.0 * state.position / (steps * state.split.images()), 1.0);
  TrainingProgress progress{fmt::format("{:016x}", state.run), state.epoch() + done};
  if (done == 0 && state.epochs.empty()) return progress;
  progress.seconds_left = 0;
  if (state.is_finished(config)) return progress;

  const auto pixels_at = [&](int epoch) { return std::pow(image_size_at(epoch, config), 2); };
  const double pixels = pixels_at(done > 0 ? state.epoch() : state.epoch() - 1);
  const double seconds = done > 0 ? state.seconds / done : state.epochs.back().seconds;
  const double more_pixels = std::pow(config.data.image_size(), 2) - pixels;
  const double seconds_per_further_pixel =
      full_size_step && more_pixels > 0 ? std::max(*full_size_step * steps - seconds, 0.0) / more_pixels
                                        : seconds / pixels;
  const EpochSummary* const last = state.epochs.empty() ? nullptr : &state.epochs.back();
  const double validation_share = last != nullptr ? last->val_seconds.value_or(0) / last->seconds : 0;
  for (int epoch = state.epoch(); epoch < config.training.epochs(); ++epoch) {
    const double share = epoch == state.epoch() ? 1 - done : 1;
    *progress.seconds_left +=
        (share + validation_share) * (seconds + seconds_per_further_pixel * (pixels_at(epoch) - pixels));
  }
  return progress;
}

}  // namespace trainer
