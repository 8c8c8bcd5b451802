#include "train/training.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "checkpoint/best_weights.hpp"
#include "checkpoint/first_weights.hpp"
#include "checkpoint/weights_file.hpp"
#include "comm/collective.hpp"
#include "launch/slurm.hpp"
#include "runtime/memory_plan.hpp"
#include "support/files.hpp"
#include "support/progress.hpp"
#include "telemetry/record_file.hpp"
#include "train/epoch_loop.hpp"
#include "train/messages.hpp"
#include "train/resume.hpp"
#include "train/schedule.hpp"
#include "train/startup.hpp"
#include "train/time_left.hpp"

namespace trainer {
namespace {

TimeLimit find_time_limit(const CheckpointOptions& options, const Job& job) {
  std::optional<double> seconds = job_seconds_left();
  if (options.time_limit()) {
    const double left = *options.time_limit() - job.since_start.seconds();
    seconds = std::min(seconds.value_or(left), left);
  }
  return TimeLimit(seconds);
}

/// Collective. Takes what the flags leave open of the model from the weights that the run starts with.
Config fill_in_model(Config config, Communicator& ranks) {
  std::optional<ModelCard> card;
  std::string outputs;
  on_root(ranks, [&] {
    const ModelOptions& model = config.model;
    card = model_of_script_run(config.checkpoints);
    if (card && card->num_classes > 0) outputs = std::to_string(card->num_classes);
    if (!card && !model.init_weights().empty() && !(model.name.is_given() && model.stem.is_given()))
      card = peek_at_weights(model.init_weights());
  });
  fill_in_from_root(ranks, config.model.name, card ? card->model : "");
  fill_in_from_root(ranks, config.model.stem, card ? name_of(card->stem) : "");
  fill_in_from_root(ranks, config.model.num_classes, outputs);
  return config;
}

RunConditions describe_conditions(const Resources& resources, int auto_batch) {
  const Dataset& images = resources.data.training.value();
  return {.ranks = resources.job.ranks.size(),
          .precision = resources.device->precision(),
          .auto_batch = auto_batch,
          .images = images.size(),
          .data_fingerprint = images.fingerprint(),
          .sample_checksum = resources.data.training_checksum,
          .pack_checksum = images.pack_checksum(),
          .first_weights = identify_first_weights(resources.config.model)};
}

/// Returns the newest checkpoint, fitted to this job unless it is finished, or else a new run's first
/// weights.
Checkpoint find_start(const Config& config, const RunConditions& conditions, const ModelCard& card,
                      CheckpointStore& store) {
  std::optional<Checkpoint> found = store.find_newest();
  if (found && found->state.is_finished(config)) {
    require_same_run(found->state, store.newest_path(), config, conditions);
    return std::move(*found);
  }
  warn_of_endless_warmup(config);
  if (found) {
    print_unused_weights(has_same_first_weights(found->state, config.model, conditions), config.model,
                         store.newest_path());
    found->state = starting_state(found->state, config, conditions);
    return std::move(*found);
  }
  if (config.model.freeze() != Freeze::none && config.model.init_weights().empty())
    throw InputError("--freeze backbone would keep random weights; give --init-weights");
  warn_of_script_checkpoints(config.checkpoints);
  Checkpoint start{starting_state(std::nullopt, config, conditions)};
  warn_of_slow_average(config, start.state.split, conditions.images);
  // Rank 0 draws the weights for all, since another node's mathematics library could round differently.
  start.buffers[Buffer::weights] =
      first_weights(config.model, config.training.seed(), card, build_network(card));
  return start;
}

/// Fails before any work if a result could not be written.
void open_outputs(const Config& config, const RunState& state, RootServices& root) {
  root.store.require_writable();
  const std::filesystem::path log_dir = config.output.log_dir();
  if (log_dir.empty()) return;
  require_writable(log_dir / "events", config.output.log_dir.flag());
  if (!config.training.dry_run()) root.tensorboard.emplace(log_dir, state.epoch());
}

/// Throws InputError if the file of --save-best lacks the best epoch so far, and cannot get it.
void catch_up_on_best(const Config& config, const ModelCard& card, const RunState& state) {
  if (config.model.save_best().empty() || config.training.dry_run()) return;
  restore_best_weights(config.model.save_best(), card, state, CheckpointNames(config.checkpoints.format()));
}

/// Collective. Writes the results that a job which was killed after its last checkpoint still owed.
void close_finished_run(Resources& resources, const ModelCard& card, Checkpoint last,
                        const RootServices* root) {
  const Config& config = resources.config;
  const RunState& state = last.state;
  std::optional<Record> record;
  if (!state.epochs.empty())
    record = describe_run(resources, plan_run(resources, card, state.split), planned_device(resources));
  on_root(resources.job.ranks, [&] {
    const std::filesystem::path& checkpoint = root->store.newest_path();
    print_already_finished(state, config, checkpoint);
    if (record && state.split.ranks != resources.job.ranks.size()) {
      print_warning(fmt::format(
          "that run was on {} rank(s), with a global batch of {}, and nothing was trained on these {}",
          state.split.ranks, state.split.images(), resources.job.ranks.size()));
    }
    if (config.training.dry_run()) return;
    if (!config.output.mllog().empty()) print_warning("nothing was trained, so --mllog is left as it is");
    if (const std::string& path = config.model.save_weights(); !path.empty())
      save_weights(path, at_training_size(card, state.image_size), last.take_validated_weights(),
                   state.steps);
    print_best(state, config);
    try {
      catch_up_on_best(config, card, state);
    } catch (const InputError& lost) {
      throw InputError(fmt::format("{}; put either file back, or drop --save-best", lost.what()));
    }
    if (!record) return;
    record->epochs = state.epochs;
    record->progress = estimate_progress(state, config, record->data.value().train_images);
    record->data.value().skipped_images = state.skipped_images;
    try {
      if (const auto path = complete_record(config.output, *record)) print_line("Record: " + path->string());
    } catch (const InputError& unwritable) {
      print_warning(unwritable.what());  // Taking the weights out of a finished run needs no results folder.
    }
  });
}

ExitCode resume_or_start(Resources& resources) {
  const Config& config = resources.config;
  Communicator& ranks = resources.job.ranks;
  const ModelCard card = describe_model(resources);
  const int auto_batch = has_auto_batch(config.training) ? choose_split(resources, card).batch_size : 0;

  resources.watchdog.begin({"reading the checkpoint"});
  std::unique_ptr<RootServices> root;
  Checkpoint start;
  on_root(ranks, [&] {
    root = std::make_unique<RootServices>(find_time_limit(config.checkpoints, resources.job),
                                          CheckpointStore(config, card, resources.job.world.cpus()));
    start = find_start(config, describe_conditions(resources, auto_batch), card, root->store);
    if (start.state.is_finished(config)) return;
    open_outputs(config, start.state, *root);
    try {
      catch_up_on_best(config, card, start.state);
    } catch (const InputError& lost) {
      print_warning(fmt::format("{}; only a better epoch will be saved there", lost.what()));
    }
  });
  start.state = parse_run_state(broadcast_text(ranks, serialize(start.state)));

  if (start.state.is_finished(config)) {
    close_finished_run(resources, card, std::move(start), root.get());
    return ExitCode::done;
  }
  RunPlan plan = plan_run(resources, card, start.state.split);
  if (config.training.dry_run()) {
    if (root && start.state.steps > 0) print_resume(start.state, root->store.newest_path());
    print_dry_run(resources, plan, describe_training(start.state, config, resources.data.training->size()));
    return ExitCode::done;
  }
  const std::optional<double> full_size_step = time_full_size_step(resources, plan, start.state);
  if (root) root->full_size_step = full_size_step;
  Session session(resources, with_training_size(std::move(plan), image_size_at(start.state.epoch(), config)));
  ExitCode code = ExitCode::failed;
  session.run([&] { code = run_epochs(session, std::move(start), root.get()); });
  return code;
}

}  // namespace

ExitCode train(const Config& flags, const Job& job) {
  const Config config = fill_in_model(flags, job.ranks);
  Resources resources(config, job);
  ExitCode code = ExitCode::failed;
  run_guarded(job, [&] { code = resume_or_start(resources); });
  return code;
}

}  // namespace trainer
