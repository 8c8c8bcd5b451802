#include "train/training.hpp"

#include <algorithm>

#include "checkpoint/first_weights.hpp"
#include "checkpoint/weights_file.hpp"
#include "comm/collective.hpp"
#include "launch/slurm.hpp"
#include "runtime/memory_plan.hpp"
#include "support/files.hpp"
#include "train/epoch_loop.hpp"
#include "train/messages.hpp"
#include "train/resume.hpp"
#include "train/startup.hpp"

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

/// Returns the newest checkpoint, fitted to this job, or else a new run's first weights.
Checkpoint find_start(const Resources& resources, const ModelCard& card, int auto_batch,
                      CheckpointStore& store) {
  const Config& config = resources.config;
  const RunConditions conditions{resources.job.ranks.size(), resources.device->precision(), auto_batch,
                                 resources.data.training->fingerprint()};
  if (std::optional<Checkpoint> found = store.find_newest()) {
    print_unused_weights(found->state, config.model, store.newest_path());
    found->state = starting_state(found->state, config, conditions);
    warn_of_endless_warmup(config);
    return std::move(*found);
  }
  Checkpoint start{starting_state(std::nullopt, config, conditions)};
  warn_of_endless_warmup(config);
  // Rank 0 draws the weights for all, since another node's mathematics library could round differently.
  start.buffers[Buffer::weights] =
      first_weights(config.model, config.training.seed(), card, build_network(card));
  return start;
}

/// Fails before any work if a result could not be written.
void open_outputs(const Config& config, const RunState& state, RootServices& root) {
  if (!config.model.save_weights().empty()) require_writable(config.model.save_weights(), "--save-weights");
  if (state.is_finished(config.training)) return;
  root.store.require_writable();
  if (!config.output.log_dir().empty()) root.tensorboard.emplace(config.output.log_dir(), state.epoch());
}

void report_finished_run(const Config& config, Checkpoint last, const CheckpointStore& store) {
  print_already_finished(last.state, config.training, store.newest_path());
  if (config.model.save_weights().empty() || config.training.dry_run()) return;
  // The card says how the checkpoint's weights were trained, whatever today's flags are.
  save_weights(config.model.save_weights(), WeightsFile(store.newest_path()).card(),
               std::move(last.buffers.at(Buffer::weights)), last.state.steps);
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
    root = std::make_unique<RootServices>(
        find_time_limit(config.checkpoints, resources.job),
        CheckpointStore(config.checkpoints, config.training, card, resources.job.world.cpus()));
    start = find_start(resources, card, auto_batch, root->store);
    if (!config.training.dry_run()) open_outputs(config, start.state, *root);
  });
  start.state = parse_run_state(broadcast_text(ranks, serialize(start.state)));

  if (start.state.is_finished(config.training)) {
    on_root(ranks, [&] { report_finished_run(config, std::move(start), root->store); });
    return ExitCode::done;
  }
  RunPlan plan = plan_run(resources, card, start.state.split);
  if (config.training.dry_run()) {
    if (root && start.state.steps > 0) print_resume(start.state, root->store.newest_path());
    print_dry_run(resources, plan, describe_training(start.state, config, resources.data.training->size()));
    return ExitCode::done;
  }
  Session session(resources, std::move(plan));
  ExitCode code = ExitCode::failed;
  session.run([&] { code = run_epochs(session, std::move(start), root.get()); });
  return code;
}

}  // namespace

ExitCode train(const Config& config, const Job& job) {
  Resources resources(config, job);
  ExitCode code = ExitCode::failed;
  run_guarded(job, [&] { code = resume_or_start(resources); });
  return code;
}

}  // namespace trainer
