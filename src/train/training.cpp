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

/// Takes the card of the checkpoint, which stands for the first weights, or else theirs. A new run fits the
/// head to its classes, but the Horovod script's keeps its 1,000 outputs.
ResolveOptions inherit_from(const std::optional<FoundCard>& checkpoint, const ModelOptions& model) {
  const std::string file = checkpoint ? checkpoint->path.string() : model.init_weights();
  std::optional<ModelCard> card =
      checkpoint ? checkpoint->card : (file.empty() ? std::nullopt : peek_at_weights(file));
  if (!card) return {};
  const EarlierStage earlier{file, card->classes, card->seen};
  if (checkpoint && checkpoint->began_in_script) return {.card = card, .earlier = earlier};
  card->num_classes = 0;
  return {.card = model.init_weights().empty() ? std::nullopt : card, .earlier = earlier};
}

/// The Horovod script would go on from its own checkpoints, and we from ours.
void require_no_script_checkpoints(const CheckpointOptions& options) {
  constexpr const char* script_format = "./checkpoint-{epoch}.pth.tar";
  const CheckpointNames names(script_format);
  const std::vector<int> epochs = options.format.is_given() ? std::vector<int>() : names.existing_epochs();
  if (epochs.empty()) return;
  throw InputError(
      fmt::format("the Horovod script left {}; to continue from it, give --checkpoint-format '{}', and to "
                  "start anew, any other",
                  names.of_epoch(epochs.front()).string(), script_format));
}

/// Returns the newest checkpoint, fitted to this job unless it is finished, or else a new run's first
/// weights.
Checkpoint find_start(const Resources& resources, const JobSize& job, CheckpointStore& store) {
  const RunSpec& spec = resources.spec;
  if (std::optional<Checkpoint> found = store.find_newest()) {
    const RunSpec surveyed{{spec}, with_survey(spec.identity, resources.data)};
    found->state = resume_run(std::move(found->state), store.newest_path(), surveyed, job);
    return std::move(*found);
  }
  if (spec.model.freeze() != Freeze::none && spec.model.init_weights().empty())
    throw InputError(
        fmt::format("--freeze {} would keep random weights; give --init-weights", spec.model.freeze.text()));
  require_room_for_decay(spec);
  require_no_script_checkpoints(spec.checkpoints);
  Checkpoint start{new_run(spec, job)};
  // Rank 0 draws the weights for all, since another node's mathematics library could round differently.
  start.buffers[Buffer::weights] = first_weights(spec, resources.card);
  return start;
}

/// Fails before any work if a result could not be written.
void open_outputs(const Config& spec, const RunState& state, RootServices& root) {
  root.store.require_writable();
  const std::filesystem::path log_dir = spec.output.log_dir();
  if (log_dir.empty()) return;
  require_writable(log_dir / "events", spec.output.log_dir.flag());
  if (!spec.training.dry_run())
    root.observers.push_back(make_tensorboard_log(log_dir, state.run, state.epoch()));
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

ExitCode resume_or_start(Resources& resources, bool has_checkpoint) {
  const RunSpec& spec = resources.spec;
  Communicator& ranks = resources.job.ranks;
  const ModelCard& card = resources.card;
  const int auto_batch = has_auto_batch(spec.training) ? choose_split(resources, card).batch_size : 0;

  wait_for_survey(resources.data, has_checkpoint, ranks, resources.watchdog);
  resources.watchdog.begin({"reading the checkpoint"});
  std::unique_ptr<RootServices> root;
  Checkpoint start;
  on_root(ranks, [&] {
    root = std::make_unique<RootServices>(find_time_limit(spec.checkpoints, resources.job),
                                          CheckpointStore(spec, card, resources.job.world.cpus()));
    start = find_start(resources, {ranks.size(), auto_batch, resources.data.training->size()}, root->store);
    if (start.state.is_finished(spec)) return;
    try {
      catch_up_on_best(spec, card, start.state);
    } catch (const InputError& lost) {
      if (!spec.checkpoints.allow_changes())
        throw InputError(fmt::format(
            "{}; put either file back, or give --allow-changes to take the best of the epochs to come",
            lost.what()));
      set_scores_aside(start.state);
    }
    open_outputs(spec, start.state, *root);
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
  bool has_checkpoint = false;
  on_root(job.ranks, [&] {
    const std::optional<FoundCard> checkpoint = peek_at_checkpoints(flags);
    has_checkpoint = checkpoint.has_value();
    options = inherit_from(checkpoint, flags.model);
  });
  Resources resources(flags, job, options);
  ExitCode code = ExitCode::failed;
  run_guarded(job, [&] { code = resume_or_start(resources, has_checkpoint); });
  return code;
}

}  // namespace trainer
