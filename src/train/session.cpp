#include "train/session.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "comm/autotune.hpp"
#include "engine/sync_options.hpp"
#include "support/progress.hpp"
#include "train/startup.hpp"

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

/// Collective. Chooses the replica's bucket size and allreduce algorithm, where the user has left them open,
/// and returns the choice. It keeps `saved` if that was made for as many ranks of the same back end.
/// Otherwise it times steps that apply no update, so the flags that it prints repeat the run to the bit. One
/// rank has nothing to choose.
std::optional<Tuning> autotune_exchange(const Resources& resources, Replica& replica,
                                        const std::optional<Tuning>& saved) {
  const std::optional<AllreduceAlgorithm> algorithm_in_use = replica.step_parts().sync.algorithm();
  if (!algorithm_in_use) {
    print_line("Autotune has no buckets to choose, since one rank exchanges nothing");
    return std::nullopt;
  }
  comm::SyncOptions options = replica.sync_options();
  comm::ExchangeOptions& exchange = options.exchange;
  const comm::SearchSpace space{.algorithm = exchange.algorithm == AllreduceAlgorithm::automatic &&
                                             !exchange.adasum && replica.sync_parts().node == nullptr,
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

/// Notes how the gradients travel, which autotuning may change.
void note_exchange(Replica& replica, Record& record) {
  record.model.late_gradient_bytes = comm::late_gradient_bytes(replica.sync_parts(), replica.sync_options());
  record.model.summed_bytes_per_step =
      comm::summed_bytes_per_step(replica.sync_parts(), replica.sync_options());
  record.layout.allreduce_algorithm = replica.step_parts().sync.algorithm();
}

Recorder::Measured measured_parts(const Resources& resources, Replica& replica) {
  return {&replica.backend(),        replica.dataset_loader(),
          replica.flops_per_image(), replica.plan().split.images(),
          &resources.device->notes,  resources.resident.value().bytes};
}

Record first_record(const Resources& resources, Replica& replica) {
  Record record = describe_run(resources, replica.plan(), replica.backend().info());
  if (replica.plan().trains()) note_exchange(replica, record);
  return record;
}

std::optional<Peak> peak_of(const Resources& resources, const RunPlan& plan) {
  if (!plan.trains()) return std::nullopt;
  if (const std::optional<double> tflops = resources.spec.device.peak_tflops())
    return Peak{*tflops * 1e12, PeakSource::given};
  return resources.device->peak();
}

}  // namespace

Session::Session(Resources& resources, RunPlan plan)
    : resources_(resources),
      replica_(std::make_unique<Replica>(resources, std::move(plan), training_sync_options(resources.spec),
                                         resources.spec.output.timeline())),
      recorder_(resources.spec.output, resources.job, first_record(resources, *replica_),
                measured_parts(resources, *replica_), resources.device->gpu_uuid(),
                peak_of(resources, replica_->plan())) {
  if (resources.job.ranks.is_root()) print_run_header(resources, replica_->plan(), recorder_.record().layout);
}

std::optional<Tuning> Session::tune(const std::optional<Tuning>& saved) {
  if (!resources_.spec.device.autotune()) return std::nullopt;
  const std::optional<Tuning> tuning = autotune_exchange(resources_, *replica_, saved);
  if (!tuning) return std::nullopt;
  const CommunicationOptions& options = resources_.spec.communication;
  Record& record = recorder_.record();
  record.note(options.fusion_threshold_mb, tuning->fusion_threshold_mb);
  record.note(options.algorithm, to_setting(tuning->algorithm));
  note_exchange(*replica_, record);
  return tuning;
}

FeatureCost Session::use_cached_features(const std::function<bool()>& should_stop) {
  Profiler& profiler = replica_->backend().profiler();
  recorder_.start_timing();
  profiler.enter(Phase::forward);
  const double flops = replica_->use_cached_features(should_stop);
  profiler.enter(Phase::other);
  const double seconds = recorder_.count_preparation(flops);
  recorder_.stop_timing();
  if (flops > 0) recorder_.measure(measured_parts(resources_, *replica_));
  return {flops, seconds};
}

void Session::replan(RunPlan plan) {
  replica_->finish_steps();
  HostState state = resources_.job.ranks.is_root() ? replica_->read_state() : HostState{};
  const LossScale loss_scale = replica_->backend().parameters().loss_scale();
  const comm::SyncOptions sync = replica_->sync_options();

  replica_.reset();  // The memory plan has room for one replica only.
  replica_ = std::make_unique<Replica>(resources_, std::move(plan), sync, /*timeline_path=*/"");
  recorder_.measure(measured_parts(resources_, *replica_));
  resources_.watchdog.begin({"sharing the weights"});
  replica_->broadcast_state(std::move(state));
  if (loss_scale.scale > 0) replica_->backend().parameters().set_loss_scale(loss_scale);
}

}  // namespace trainer
