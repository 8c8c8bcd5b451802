#include "train/announce.hpp"

#include <fmt/format.h>

#include "support/environment.hpp"
#include "support/progress.hpp"

namespace trainer {
namespace {

namespace fs = std::filesystem;

std::string place_of(const RunState& state) {
  return fmt::format("epoch {}, after step {}", state.epoch() + 1, state.position / state.deal.images());
}

}  // namespace

void announce_already_finished(const RunState& state, const fs::path& checkpoint) {
  print_line(
      fmt::format("This run has already finished its {} epoch(s): {}. To go on, raise --epochs; to start "
                  "anew, choose another --checkpoint-format.",
                  state.epoch(), checkpoint.string()));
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
