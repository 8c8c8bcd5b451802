#include "train/epoch_loop.hpp"

#include <fmt/format.h>

#include <utility>

#include "comm/collective.hpp"
#include "launch/supervisor.hpp"
#include "support/checksum.hpp"
#include "support/progress.hpp"
#include "train/messages.hpp"
#include "train/schedule.hpp"
#include "train/startup.hpp"
#include "train/validation.hpp"
#include "weights/weights_file.hpp"

namespace trainer {
namespace {

class EpochLoop {
 public:
  EpochLoop(Session& session, RunState state, RootServices* root)
      : session_(session),
        spec_(session.resources().spec),
        job_(session.resources().job),
        watchdog_(session.resources().watchdog),
        recorder_(session.recorder()),
        root_(root),
        state_(std::move(state)),
        saving_steps_(state_.steps),
        saved_steps_(state_.steps) {}

  ExitCode run(HostState buffers) {
    restore(std::move(buffers));
    open_logs();
    while (!state_.is_finished(spec_)) {
      follow_image_size();
      if (!train_epoch() || !finish_epoch()) return stop_early();
    }
    return complete();
  }

 private:
  Replica& replica() { return session_.replica(); }

  void restore(HostState buffers) {
    watchdog_.begin({"sharing the weights"});
    const bool resumes = state_.steps > 0;
    if (resumes || replica().has_moving_average()) {
      replica().broadcast_state(std::move(buffers));
    } else {
      replica().broadcast(Buffer::weights, std::move(buffers[Buffer::weights]));
    }
    if (state_.loss_scale.scale > 0) replica().backend().parameters().set_loss_scale(state_.loss_scale);
    update_record();
    if (resumes && root_ != nullptr) print_resume(state_, root_->store.newest_path());
    report_steps();
    state_.tuning = session_.tune(state_.tuning);
    publish_record();
  }

  void open_logs() {
    on_root(job_.ranks, [&] {
      root_->observers.push_back(make_console_log(spec_.training.epochs()));
      if (const std::string& path = spec_.output.mllog(); !path.empty())
        root_->observers.push_back(
            make_mlperf_log(path, recorder_.record(), job_.since_start.seconds(), state_.steps > 0));
    });
  }

  void notify(auto event, const auto&... details) {
    if (root_ == nullptr) return;
    for (const auto& observer : root_->observers) std::invoke(event, observer, details...);
  }

  void follow_image_size() {
    const int size = image_size_at(state_.epoch(), spec_);
    if (size != replica().plan().training_size()) {
      wait_for_checkpoint();
      session_.replan(with_training_size(replica().plan(), size));
    } else if (steps_in_this_job_ > 0 || !spec_.augmentation.start_image_size()) {
      return;
    }
    if (root_ != nullptr) print_line(fmt::format("Training at {} px", size));
  }

  /// A job that is stopped during this makes one step, so the next does not begin with it, and gets further.
  void cache_features_if_worthwhile() {
    features_ = {};
    if (state_.position > 0 || state_.epoch() + 2 > spec_.training.epochs() ||
        !replica().plan().network().has_frozen_backbone())
      return;
    features_ = session_.use_cached_features([this] { return should_stop(); });
    state_.seconds += features_.seconds;
    state_.node_seconds += features_.seconds * recorder_.record().layout.nodes;
  }

  /// Returns false if the ranks agreed to stop.
  bool train_epoch() {
    const std::size_t first = state_.position / state_.split.images();
    const std::size_t steps = first + replica().steps_from(state_.position);
    if (first == steps) return true;
    cache_features_if_worthwhile();
    replica().start_epoch(state_.epoch(), state_.position, steps - first);
    std::optional<Progress> progress;
    if (root_ != nullptr)
      progress.emplace(fmt::format("Epoch {}/{}", state_.epoch() + 1, spec_.training.epochs()), steps, first);

    notify(&EpochObserver::begin_epoch, state_.epoch() + 1);

    const LearningRateSchedule schedule(spec_, state_.split);
    Votes votes;
    recorder_.start_timing();
    for (std::size_t step = first; step < steps && !votes.stop; ++step) {
      if (steps_in_this_job_++ == 1) recorder_.discard_warmup();
      state_.learning_rate = schedule.at(state_.epoch(), step, steps);
      const UpdateRule rule =
          optimizer_at(state_.learning_rate, state_.steps, spec_, state_.warms_up_average);
      const StepResult result = replica().step().run(rule, [this] { return vote(); }, step + 1 == steps);
      advance(result, recorder_.count_step());
      if (steps_in_this_job_ == 1 || since_reported_.seconds() >= 1) report_steps();

      votes = result.votes;
      if (votes.checkpoint && !votes.stop && step + 1 < steps) save_checkpoint();
      if (votes.record) publish_record();
      if (progress && progress->due() && state_.score.images > 0) {
        progress->show(
            step + 1,
            fmt::format("{:.1f} img/s  loss {:.4f}", state_.score.images / state_.seconds,
                        state_.score.loss / state_.score.images),
            fmt::format(", {} in all  lr {:.3g}", format_duration(seconds_left()), state_.learning_rate));
      }
    }
    recorder_.stop_timing();
    return !votes.stop;
  }

  TrainingProgress progress_of_run() const {
    RunState recurring = state_;
    (state_.position > 0 || state_.epochs.empty() ? recurring.seconds : recurring.epochs.back().seconds) -=
        features_.seconds;
    return estimate_progress(recurring, spec_, session_.resources().data.training.value().size(),
                             root_ != nullptr ? root_->full_size_step : std::nullopt);
  }
  double seconds_left() const { return progress_of_run().seconds_left.value_or(0); }

  void report_steps() {
    since_reported_.lap();
    if (root_ == nullptr) return;
    tell_supervisor({.done = StepsDone{state_.steps, saved_steps_,
                                       cost_of(state_.epochs).seconds.value_or(0) + state_.seconds,
                                       state_.split.batch_size, state_.split.total_batches()}});
  }

  bool should_stop() const {
    return job_.signals.received() || (root_ != nullptr && root_->time_limit.is_near());
  }

  Votes vote() {
    const bool can_save = root_ != nullptr && !root_->store.is_writing();
    if (can_save) finish_checkpoint();
    const double minutes = spec_.checkpoints.minutes();
    return {.stop = should_stop(),
            .checkpoint = can_save && minutes > 0 && since_saved_.seconds() >= 60 * minutes,
            .record = recorder_.is_due()};
  }

  void advance(const StepResult& result, double seconds) {
    ++state_.steps;
    state_.position += state_.split.images();
    state_.score += result.score;
    state_.seconds += seconds;
    state_.node_seconds += seconds * recorder_.record().layout.nodes;
    state_.image_size = replica().plan().training_size();
    state_.skipped_images += result.skipped_images;
    // Ranks that average every few steps can stop only when they meet, which is when there is a score.
    seconds_since_meeting_ += seconds;
    if (root_ != nullptr) root_->time_limit.note_step(seconds_since_meeting_);
    if (result.score.images > 0) seconds_since_meeting_ = 0;
  }

  /// Returns false if validation was cut short. The next job then starts with it.
  bool finish_epoch() {
    EpochSummary summary{state_.epoch() + 1, state_.seconds, state_.learning_rate};
    std::tie(summary.train_loss, summary.train_top1, summary.train_top5, summary.train_images) =
        means_of(state_.score);
    summary.image_size = replica().plan().training_size();
    summary.flops = features_.flops + replica().flops_per_image() * state_.position;
    if (session_.resources().data.validation) {
      notify(&EpochObserver::begin_validation, summary.epoch);
      const Stopwatch stopwatch;
      const std::optional<ValidationResult> validation = validate_epoch();
      if (!validation) return false;
      std::tie(summary.val_loss, summary.val_top1, summary.val_top5, summary.val_images) =
          means_of(validation->score);
      summary.val_class_mean = validation->class_mean;
      summary.val_seconds = stopwatch.seconds();
      state_.skipped_images += validation->skipped_images;
    }
    summary.node_seconds =
        state_.node_seconds + summary.val_seconds.value_or(0) * recorder_.record().layout.nodes;
    require_identical_replicas();

    state_.epochs.push_back(summary);
    state_.position = 0;
    state_.score = {};
    state_.seconds = state_.node_seconds = 0;
    watchdog_.begin({"writing the logs"});
    notify(&EpochObserver::end_epoch, summary, seconds_left());
    save_if_best();
    save_checkpoint();
    watchdog_.begin({"writing the record"});
    publish_record();
    return true;
  }

  std::optional<ValidationResult> validate_epoch() {
    const auto swap_if_averaging = [this] {
      if (replica().has_moving_average()) replica().backend().parameters().swap_weights_and_average();
    };
    swap_if_averaging();
    // A job that starts here must get through, or one too short for it would be requeued for ever.
    const std::optional<ValidationResult> result = validate(
        session_, [this] { return steps_in_this_job_ > 0 ? should_stop() : job_.signals.received(); });
    swap_if_averaging();
    return result;
  }

  /// This comes before the epoch's checkpoint, so that a job which is killed in between writes both again.
  void save_if_best() {
    const std::string& path = spec_.model.save_best();
    if (path.empty() || best_epoch(state_.epochs) != &state_.epochs.back()) return;
    wait_for_checkpoint();
    on_root(job_.ranks, [&] {
      save_best_weights(path, replica().plan().card, state_, replica().read_validated_weights());
    });
  }

  void require_identical_replicas() {
    if (job_.ranks.size() == 1) return;
    wait_for_checkpoint();
    watchdog_.begin({"comparing the ranks' weights"});
    const std::vector<float> weights = replica().read(Buffer::weights);
    if (!all_equal(job_.ranks, checksum(std::as_bytes(std::span(weights))))) {
      throw SharedError(
          "the ranks' weights have drifted apart, which points to faulty memory, a faulty network or "
          "unlike CPUs; run the job again, on other nodes, to resume from the last checkpoint");
    }
  }

  /// Rank 0 calls this, which rethrows a failure of the last write.
  void finish_checkpoint() {
    root_->store.wait();
    if (std::exchange(saved_steps_, saving_steps_) != saving_steps_) report_steps();
  }

  /// This comes before each copy of the weights, since the plan has memory for one checkpoint only.
  void wait_for_checkpoint() {
    watchdog_.begin({"writing a checkpoint"});
    on_root(job_.ranks, [&] { finish_checkpoint(); });
  }

  /// A checkpoint is worth more than the survey, so only the last one waits for it.
  void note_survey() {
    const Splits& data = session_.resources().data;
    try {
      if (data.survey->wait_for(std::chrono::seconds(std::exchange(has_waited_for_survey_, true) ? 0 : 1)))
        state_.recipe.merge(describe(with_survey({}, data), Aspect::score));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next job surveys the files again
    }
  }

  void save_checkpoint() {
    if (state_.is_finished(spec_)) wait_for_survey(session_.resources().data, true, job_.ranks, watchdog_);
    wait_for_checkpoint();
    on_root(job_.ranks, [&] {
      note_survey();
      state_.loss_scale = replica().backend().parameters().loss_scale();
      root_->store.save({state_, replica().read_state()});
      saving_steps_ = state_.steps;
    });
    since_saved_.lap();
  }

  void update_record() { note_training(state_, progress_of_run(), recorder_.record()); }

  void publish_record() {
    update_record();
    recorder_.publish();
  }

  ExitCode stop_early() {
    save_checkpoint();
    wait_for_checkpoint();
    update_record();
    watchdog_.begin({"writing the record"});
    replica().finish_steps();
    recorder_.finish(Status::interrupted);
    if (root_ != nullptr) {
      print_stop(state_, root_->time_limit.is_near() ? "the time limit is near" : "a signal asked for it",
                 root_->store.newest_path(), spec_.checkpoints.format());
    }
    return ExitCode::stopped_early;
  }

  ExitCode complete() {
    wait_for_checkpoint();
    watchdog_.begin({"writing the results"});
    on_root(job_.ranks, [&] {
      print_best(state_, spec_);
      if (const std::string& path = spec_.model.save_weights(); !path.empty()) {
        save_weights(path, at_training_size(replica().plan().card, state_.image_size),
                     replica().read_validated_weights(), state_.steps);
      }
      notify(&EpochObserver::end_run, recorder_.record());
    });
    replica().finish_steps();
    recorder_.finish(Status::completed);
    if (root_ != nullptr) print_totals(state_, root_->store.newest_path(), recorder_);
    return ExitCode::done;
  }

  Session& session_;
  const RunSpec& spec_;
  const Job& job_;
  Watchdog& watchdog_;
  Recorder& recorder_;
  RootServices* root_;
  RunState state_;
  std::int64_t saving_steps_, saved_steps_;
  std::size_t steps_in_this_job_ = 0;
  double seconds_since_meeting_ = 0;
  /// The latest epoch began with this work, which no other repeats.
  FeatureCost features_;
  bool has_waited_for_survey_ = false;
  Stopwatch since_saved_, since_reported_;
};

}  // namespace

ExitCode run_epochs(Session& session, Checkpoint start, RootServices* root) {
  return EpochLoop(session, std::move(start.state), root).run(std::move(start.buffers));
}

}  // namespace trainer
