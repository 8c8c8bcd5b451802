#include "train/autotuner.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "comm/autotune.hpp"
#include "engine/sync_options.hpp"
#include "support/clock.hpp"
#include "support/progress.hpp"

namespace trainer {
namespace {

/// Returns the seconds of a step on the slowest rank.
double time_trial_steps(Replica& replica, Loader& batches) {
  const StepParts parts = replica.step_parts();
  std::array<double, 3> negated_seconds{};
  Stopwatch clock;
  for (double& negated : negated_seconds) {
    parts.sync.begin_step(std::nullopt);
    forward_backward(parts, batches.next(), {}, /*is_last_batch=*/true);
    parts.sync.finish_backward();
    parts.listener.enter(Phase::communication);
    parts.compute.take_score();
    replica.backend().profiler().take_phase_seconds();  // This waits for the device.
    parts.sync.end_step();
    negated = -clock.lap();
  }
  parts.sync.flush();
  parts.ranks.minimum(negated_seconds);
  // The first step also connects the ranks and touches new memory, and has no late buckets to wait for.
  return -std::max(negated_seconds[1], negated_seconds[2]);
}

comm::ExchangeOptions search_exchange(Replica& replica, const comm::SyncOptions& start,
                                      comm::SearchSpace space) {
  const RunPlan& plan = replica.plan();
  const std::unique_ptr<Loader> batches = make_random_loader(
      plan.training_size(), plan.split.batch_size, plan.card.num_classes, replica.step_parts().ranks.rank());
  return comm::autotune(plan.network(), start.exchange, space, [&](const comm::ExchangeOptions& tried) {
    // Averaging would exchange nothing in so few steps, so the trials always sum gradients.
    replica.set_sync_options({.exchange = tried,
                              .sync_batch_norm = start.sync_batch_norm,
                              .updates_at_once = start.updates_at_once});
    return time_trial_steps(replica, *batches);
  });
}

}  // namespace

std::optional<Tuning> autotune_exchange(const Resources& resources, Replica& replica,
                                        const std::optional<Tuning>& saved) {
  const std::optional<AllreduceAlgorithm> algorithm_in_use = replica.step_parts().sync.algorithm();
  if (!algorithm_in_use) {
    print_line("Autotune has no buckets to choose, since one rank exchanges nothing");
    return std::nullopt;
  }
  comm::SyncOptions options = replica.sync_options();
  comm::ExchangeOptions& exchange = options.exchange;
  const comm::SearchSpace space{
      .algorithm = exchange.algorithm == AllreduceAlgorithm::automatic && !exchange.adasum,
      .bucket_size = tunes_bucket_size(resources.spec)};
  if (!exchange.adasum) exchange.algorithm = *algorithm_in_use;

  const int ranks = resources.job.ranks.size();
  const BackendKind backend = resources.device->kind();
  const bool keeps_saved = saved && saved->ranks == ranks && saved->backend == backend;
  if (keeps_saved) {
    if (space.algorithm) exchange.algorithm = saved->algorithm;
    if (space.bucket_size) exchange.bucket_bytes = megabytes_to_bytes(saved->fusion_threshold_mb);
  } else {
    exchange = search_exchange(replica, options, space);
  }
  replica.set_sync_options(options);

  const Tuning tuning{std::ldexp(exchange.bucket_bytes, -20), exchange.algorithm, ranks, backend};
  if (resources.job.ranks.is_root()) {
    print_line(fmt::format("Autotune {}: --fusion-threshold-mb {} --allreduce-algorithm {}",
                           keeps_saved ? "keeps the checkpoint's choice" : "chose",
                           tuning.fusion_threshold_mb, name_of(tuning.algorithm)));
  }
  return tuning;
}

}  // namespace trainer
