// `trainer train`: the epoch loop, from a checkpoint or the start to the last epoch or a request to stop.
#include <fmt/format.h>

#include <algorithm>

#include "comm/collective.hpp"
#include "launch/slurm.hpp"
#include "support/checksum.hpp"
#include "support/files.hpp"
#include "support/progress.hpp"
#include "telemetry/tensorboard.hpp"
#include "train/announce.hpp"
#include "train/checkpoint_store.hpp"
#include "train/commands.hpp"
#include "train/evaluate.hpp"
#include "train/first_weights.hpp"
#include "train/resume.hpp"
#include "train/time_limit.hpp"
#include "train/weights_file.hpp"

namespace trainer {
namespace {

std::optional<double> seconds_allowed(const Config& config, const Job& job) {
  std::optional<double> seconds = job_seconds_left();
  if (config.time_limit > 0) {
    const double left = config.time_limit - job.since_start.seconds();
    seconds = std::min(seconds.value_or(left), left);
  }
  return seconds;
}

class Training {
 public:
  explicit Training(Session& session)
      : session_(session), config_(session.config), ranks_(session.job.ranks) {}

  ExitCode run() {
    Checkpoint start = find_start();
    if (state_.is_finished(config_)) {
      on_root(ranks_, [&] {
        announce_already_finished(state_, config_, store_->newest_path());
        if (!config_.save_weights.empty() && !config_.dry_run)
          save_weights(std::move(start.weights), checkpoints_card());
      });
      return ExitCode::done;
    }
    if (config_.dry_run) {
      if (state_.steps > 0 && ranks_.is_root()) announce_resume(state_, store_->newest_path());
      return session_.describe(state_.deal, describe_course(state_, config_, session_.data.training->size()));
    }
    session_.open(state_.deal);
    restore(std::move(start));

    while (!state_.is_finished(config_)) {
      if (!train_epoch() || !finish_epoch()) return stop_early();
    }
    return complete();
  }

 private:
  /// Sets state_ on every rank. Only rank 0 gets tensors.
  Checkpoint find_start() {
    const int auto_batch = config_.has_auto_batch() ? session_.deal().batch_size : 0;
    session_.watchdog.begin({"reading the checkpoint"});
    Checkpoint start;
    on_root(ranks_, [&] {
      time_limit_ = TimeLimit(seconds_allowed(config_, session_.job));
      store_.emplace(config_, session_.network, session_.card, session_.job.world.cpus());
      std::optional<RunState> saved;
      if (std::optional<Checkpoint> found = store_->find_newest()) {
        start = std::move(*found);
        saved = start.state;
        announce_unused_weights(*saved, config_, store_->newest_path());
      }
      state_ =
          starting_state(saved, config_, ranks_.size(), auto_batch, session_.data.training->fingerprint());
      warn_of_endless_warmup(config_);
      // Rank 0 draws the weights for all: another node's mathematics library could round differently.
      if (!saved) start.weights = first_weights(config_, session_.card, session_.network);
      if (config_.dry_run) return;
      if (!config_.save_weights.empty()) require_writable(config_.save_weights, "--save-weights");
      if (state_.is_finished(config_)) return;
      store_->require_writable();
      if (!config_.log_dir.empty()) tensorboard_.emplace(config_.log_dir, state_.epoch());
    });
    state_ = parse_run_state(broadcast_text(ranks_, serialize(state_)));
    return start;
  }

  void restore(Checkpoint start) {
    session_.watchdog.begin({"sharing the weights"});
    const bool resumes = state_.steps > 0;
    session_.share(Buffer::weights, std::move(start.weights));
    if (resumes) session_.share(Buffer::momentum, std::move(start.momentum));
    if (state_.loss_scale.scale > 0) session_.backend->set_loss_scale(state_.loss_scale);
    update_record();
    if (resumes && ranks_.is_root()) announce_resume(state_, store_->newest_path());
    state_.tuning = session_.tune(state_.tuning);
  }

  bool should_stop() const { return session_.job.signals.received() || time_limit_.is_near(); }

  Votes vote() {
    const bool can_save = store_ && !store_->is_writing();
    if (can_save) store_->wait();  // for its failure
    const double minutes = config_.checkpoint_minutes;
    return {.stop = should_stop(),
            .checkpoint = can_save && minutes > 0 && since_saved_.seconds() >= 60 * minutes,
            .record = session_.recorder->is_due()};
  }

  /// Returns false if the ranks agreed to stop.
  bool train_epoch() {
    Recorder& recorder = *session_.recorder;
    const std::size_t first = state_.position / state_.deal.images();
    const std::size_t steps = first + session_.steps_from(state_.position);
    if (first == steps) return true;
    session_.start_epoch(state_.epoch(), state_.position, steps - first);
    std::optional<Progress> progress;
    if (ranks_.is_root())
      progress.emplace(fmt::format("Epoch {}/{}", state_.epoch() + 1, config_.epochs), steps, first);

    Votes votes;
    recorder.start_timing();
    for (std::size_t step = first; step < steps && !votes.stop; ++step) {
      if (steps_here_++ == 1) recorder.forget_steps();
      state_.learning_rate = learning_rate(config_, state_.deal, state_.epoch(), step, steps);
      const Sgd sgd = optimizer_at(state_.learning_rate, config_);
      const StepResult result = session_.step->run(sgd, [this] { return vote(); }, step + 1 == steps);
      advance(result, recorder.count_step());

      votes = result.votes;
      if (votes.checkpoint && !votes.stop && step + 1 < steps) save_checkpoint();
      if (votes.record) recorder.publish();
      if (progress && progress->due() && state_.score.images > 0) {
        progress->show(step + 1,
                       fmt::format("{:.1f} img/s  loss {:.4f}", state_.score.images / state_.seconds,
                                   state_.score.loss / state_.score.images));
      }
    }
    recorder.stop_timing();
    return !votes.stop;
  }

  void advance(const StepResult& result, double seconds) {
    ++state_.steps;
    state_.position += state_.deal.images();
    state_.score += result.score;
    state_.seconds += seconds;
    state_.skipped_images += result.skipped_images;
    // Ranks that average every few steps can stop only when they meet, which is when there is a score.
    seconds_apart_ += seconds;
    time_limit_.note_step(seconds_apart_);
    if (result.score.images > 0) seconds_apart_ = 0;
  }

  /// Returns false if validation was cut short. The next job then starts with it.
  bool finish_epoch() {
    EpochSummary summary{state_.epoch() + 1, state_.seconds, state_.learning_rate, accuracy_of(state_.score)};
    if (session_.validation_loader) {
      const Stopwatch stopwatch;
      // A job that starts here must get through, or one too short for it would be requeued for ever.
      const std::optional<Evaluation> evaluation = evaluate(
          session_, [this] { return steps_here_ > 0 ? should_stop() : session_.job.signals.received(); });
      if (!evaluation) return false;
      summary.validation = accuracy_of(evaluation->score);
      summary.validation_seconds = stopwatch.seconds();
      state_.skipped_images += evaluation->skipped_images;
    }
    require_identical_replicas();

    state_.epochs.push_back(summary);
    state_.position = 0;
    state_.score = {};
    state_.seconds = 0;
    session_.watchdog.begin({"writing the logs"});
    if (ranks_.is_root()) announce_epoch(summary, config_.epochs);
    if (tensorboard_) tensorboard_->add(summary);
    save_checkpoint();
    update_record();
    session_.watchdog.begin({"writing the record"});
    session_.recorder->publish();
    return true;
  }

  void require_identical_replicas() {
    if (ranks_.size() == 1) return;
    finish_writing();
    session_.watchdog.begin({"comparing the ranks' weights"});
    const std::vector<float> weights = session_.read(Buffer::weights);
    if (!all_equal(ranks_, checksum(std::as_bytes(std::span(weights))))) {
      throw SharedError(
          "the ranks' weights have drifted apart, which points to faulty memory, a faulty network or "
          "unlike CPUs; run the job again, on other nodes, to resume from the last checkpoint");
    }
  }

  /// Comes before each copy of the weights, since the plan has memory for one checkpoint only.
  void finish_writing() {
    session_.watchdog.begin({"writing a checkpoint"});
    on_root(ranks_, [&] { store_->wait(); });
  }

  void save_checkpoint() {
    finish_writing();
    on_root(ranks_, [&] {
      state_.loss_scale = session_.backend->loss_scale();
      store_->save({state_, session_.read(Buffer::weights), session_.read(Buffer::momentum)});
    });
    since_saved_.lap();
  }

  /// Says how the checkpoint's weights were trained, whatever today's flags are.
  ModelCard checkpoints_card() const {
    ModelCard card = WeightsFile(store_->newest_path()).card();
    if (card.augment.empty()) card.augment = Config().augment;
    return card;
  }

  void save_weights(std::vector<float> weights, const ModelCard& card) const {
    TensorExport tensors(session_.network, card);
    tensors.add_weights(std::move(weights), state_.steps);
    remove_partial_files(config_.save_weights);
    write_safetensors(config_.save_weights, tensors.file());
    print_line("Weights: " + config_.save_weights);
  }

  void update_record() {
    Record& record = session_.recorder->record();
    record.epochs = state_.epochs;
    record.data->skipped_images = state_.skipped_images;
  }

  ExitCode stop_early() {
    save_checkpoint();
    finish_writing();
    update_record();
    session_.watchdog.begin({"writing the record"});
    session_.step->finish();
    session_.recorder->finish(Status::interrupted);
    if (ranks_.is_root()) {
      announce_stop(state_, time_limit_.is_near() ? "the time limit is near" : "a signal asked for it",
                    store_->newest_path(), config_.checkpoint_format);
    }
    return ExitCode::stopped_early;
  }

  ExitCode complete() {
    finish_writing();
    session_.watchdog.begin({"writing the results"});
    on_root(ranks_, [&] {
      if (!config_.save_weights.empty()) save_weights(session_.read(Buffer::weights), session_.card);
    });
    session_.step->finish();
    session_.recorder->finish(Status::completed);
    if (ranks_.is_root()) announce_totals(state_, store_->newest_path(), *session_.recorder);
    return ExitCode::done;
  }

  Session& session_;
  const Config& config_;
  Communicator& ranks_;
  RunState state_;
  std::size_t steps_here_ = 0;  // in this process
  double seconds_apart_ = 0;    // since the ranks last met
  Stopwatch since_saved_;
  // Rank 0's.
  TimeLimit time_limit_;
  std::optional<CheckpointStore> store_;
  std::optional<TensorBoardLog> tensorboard_;
};

}  // namespace

ExitCode train(const Config& config, const Job& job) {
  Session session(config, job);
  Training training(session);
  ExitCode code = ExitCode::failed;
  session.guard([&] { code = training.run(); });
  return code;
}

}  // namespace trainer
