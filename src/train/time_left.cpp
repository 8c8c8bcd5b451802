#include "train/time_left.hpp"

#include <algorithm>
#include <cmath>

#include "train/schedule.hpp"

namespace trainer {

TrainingProgress estimate_progress(const RunState& state, const Config& config, std::size_t images) {
  const std::size_t trained = std::max<std::size_t>(images - images % state.split.images(), 1);
  const double done = std::min(1.0 * state.position / trained, 1.0);
  TrainingProgress progress{state.run, state.epoch() + done};
  if (done == 0 && state.epochs.empty()) return progress;
  progress.seconds_left = 0;
  if (state.is_finished(config)) return progress;

  const auto pixels_at = [&](int epoch) { return std::pow(image_size_at(epoch, config), 2); };
  const double seconds_per_pixel = done > 0 ? state.seconds / done / pixels_at(state.epoch())
                                            : state.epochs.back().seconds / pixels_at(state.epoch() - 1);
  const double validation_seconds = state.epochs.empty() ? 0 : state.epochs.back().validation_seconds;
  for (int epoch = state.epoch(); epoch < config.training.epochs(); ++epoch) {
    const double share = epoch == state.epoch() ? 1 - done : 1;
    *progress.seconds_left += share * seconds_per_pixel * pixels_at(epoch) + validation_seconds;
  }
  return progress;
}

}  // namespace trainer
