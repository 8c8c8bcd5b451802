#include "train/training.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "checkpoint/checkpoint_store.hpp"
#include "comm/collective.hpp"
#include "engine/memory_plan.hpp"
#include "launch/slurm.hpp"
#include "measure/record_file.hpp"
#include "support/files.hpp"
#include "support/progress.hpp"
#include "train/epoch_loop.hpp"
#include "train/messages.hpp"
#include "train/resume.hpp"
#include "train/schedule.hpp"
#include "train/startup.hpp"
#include "train/time_left.hpp"
#include "weights/weights_file.hpp"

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

/// Returns the model of the weights that the run starts with. A new run
/// fits the head to its classes, but the Horovod script's keeps it.
std::optional<ModelCard> model_to_start_with(const Config& flags) {
  std::optional<ModelCard> card = model_of_script_run(flags.checkpoints);
  const ModelOptions& model = flags.model;
  if (card || model.init_weights().empty()) return card;
  card = peek_at_weights(model.init_weights());
  if (card) card->num_classes = 0;
  return card;
}

/// Returns the newest checkpoint, fitted to this job unless it is finished, or else a new run's first
/// weights.
Checkpoint find_start(const RunSpec& spec, const JobSize& job, const ModelCard& card,
                      CheckpointStore& store) {
  std::optional<Checkpoint> found = store.find_newest();
  if (found && found->state.is_finished(spec)) {
    require_same_run(found->state, store.newest_path(), spec);
    return std::move(*found);
  }
  warn_of_endless_warmup(spec);
  if (found) {
    print_unused_weights(has_same_first_weights(found->state, spec), spec.model, store.newest_path());
    found->state = starting_state(found->state, spec, job);
    return std::move(*found);
  }
  if (spec.model.freeze() != Freeze::none && spec.model.init_weights().empty())
    throw InputError("--freeze backbone would keep random weights; give --init-weights");
  warn_of_script_checkpoints(spec.checkpoints);
  Checkpoint start{starting_state(std::nullopt, spec, job)};
  warn_of_slow_average(spec, start.state.split, job.images);
  // Rank 0 draws the weights for all, since another node's mathematics library could round differently.
  start.buffers[Buffer::weights] = first_weights(spec.model, spec.training.seed(), card, build_network(card));
  return start;
}

/// Fails before any work if a result could not be written.
void open_outputs(const Config& spec, const RunState& state, RootServices& root) {
  root.store.require_writable();
  const std::filesystem::path log_dir = spec.output.log_dir();
  if (log_dir.empty()) return;
  require_writable(log_dir / "events", spec.output.log_dir.flag());
  if (!spec.training.dry_run()) root.observers.push_back(make_tensorboard_log(log_dir, state.epoch()));
}

/// Throws InputError if the file of --save-best lacks the best epoch so far, and cannot get it.
void catch_up_on_best(const Config& spec, const ModelCard& card, const RunState& state) {
  if (spec.model.save_best().empty() || spec.training.dry_run()) return;
  restore_best_weights(spec.model.save_best(), card, state, CheckpointNames(spec.checkpoints.format()));
}

/// Collective. Writes the results that a job which was killed after its last checkpoint still owed.
void close_finished_run(Resources& resources, const ModelCard& card, Checkpoint last,
                        const RootServices* root) {
  const RunSpec& spec = resources.spec;
  const RunState& state = last.state;
  std::optional<Record> record;
  if (!state.epochs.empty())
    record = describe_run(resources, plan_run(resources, card, state.split), planned_device(resources));
  on_root(resources.job.ranks, [&] {
    const std::filesystem::path& checkpoint = root->store.newest_path();
    print_already_finished(state, spec, checkpoint);
    if (record && state.split.ranks != resources.job.ranks.size()) {
      print_warning(fmt::format(
          "that run was on {} rank(s), with a global batch of {}, and nothing was trained on these {}",
          state.split.ranks, state.split.images(), resources.job.ranks.size()));
    }
    if (spec.training.dry_run()) return;
    if (!spec.output.mllog().empty()) print_warning("nothing was trained, so --mllog is left as it is");
    if (const std::string& path = spec.model.save_weights(); !path.empty())
      save_weights(path, at_training_size(card, state.image_size), last.take_validated_weights(),
                   state.steps);
    print_best(state, spec);
    try {
      catch_up_on_best(spec, card, state);
    } catch (const InputError& lost) {
      throw InputError(fmt::format("{}; put either file back, or drop --save-best", lost.what()));
    }
    if (!record) return;
    note_training(state, estimate_progress(state, spec, record->data.value().train_images), *record);
    try {
      if (const auto path = complete_record(spec.output, *record)) print_line("Record: " + path->string());
    } catch (const InputError& unwritable) {
      print_warning(unwritable.what());  // Taking the weights out of a finished run needs no results folder.
    }
  });
}

ExitCode resume_or_start(Resources& resources) {
  const RunSpec& spec = resources.spec;
  Communicator& ranks = resources.job.ranks;
  const ModelCard& card = resources.card;
  const int auto_batch = has_auto_batch(spec.training) ? choose_split(resources, card).batch_size : 0;

  resources.watchdog.begin({"reading the checkpoint"});
  std::unique_ptr<RootServices> root;
  Checkpoint start;
  on_root(ranks, [&] {
    root = std::make_unique<RootServices>(find_time_limit(spec.checkpoints, resources.job),
                                          CheckpointStore(spec, card, resources.job.world.cpus()));
    start = find_start(spec, {ranks.size(), auto_batch, resources.data.training->size()}, card, root->store);
    if (start.state.is_finished(spec)) return;
    open_outputs(spec, start.state, *root);
    try {
      catch_up_on_best(spec, card, start.state);
    } catch (const InputError& lost) {
      print_warning(fmt::format("{}; only a better epoch will be saved there", lost.what()));
    }
  });
  start.state = parse_run_state(broadcast_text(ranks, serialize(start.state)));

  if (start.state.is_finished(spec)) {
    close_finished_run(resources, card, std::move(start), root.get());
    return ExitCode::done;
  }
  RunPlan plan = plan_run(resources, card, start.state.split);
  if (spec.training.dry_run()) {
    if (root && start.state.steps > 0) print_resume(start.state, root->store.newest_path());
    print_dry_run(resources, plan, describe_training(start.state, spec, resources.data.training->size()));
    return ExitCode::done;
  }
  const std::optional<double> full_size_step = time_full_size_step(resources, plan, start.state);
  if (root) root->full_size_step = full_size_step;
  Session session(resources, with_training_size(std::move(plan), image_size_at(start.state.epoch(), spec)));
  ExitCode code = ExitCode::failed;
  session.recorder().run([&] { code = run_epochs(session, std::move(start), root.get()); });
  return code;
}

}  // namespace

ExitCode train(const Config& flags, const Job& job) {
  ResolveOptions options;
  on_root(job.ranks, [&] { options.card = model_to_start_with(flags); });
  Resources resources(flags, job, options);
  ExitCode code = ExitCode::failed;
  run_guarded(job, [&] { code = resume_or_start(resources); });
  return code;
}

}  // namespace trainer
