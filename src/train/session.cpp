#include "train/session.hpp"

#include "engine/sync_options.hpp"
#include "train/autotuner.hpp"
#include "train/startup.hpp"

namespace trainer {
namespace {

/// Notes how the gradients travel, which autotuning may change.
void note_exchange(Replica& replica, Record& record) {
  record.model.late_gradient_bytes = comm::late_gradient_bytes(replica.sync_parts(), replica.sync_options());
  record.model.summed_bytes_per_step =
      comm::summed_bytes_per_step(replica.sync_parts(), replica.sync_options());
  record.layout.allreduce_algorithm = replica.step_parts().sync.algorithm();
}

Recorder::Measured measured_parts(Replica& replica) {
  return {&replica.backend(), replica.dataset_loader(), replica.plan().network().training_flops(),
          replica.plan().split.images()};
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
                measured_parts(*replica_), resources.device->gpu_uuid(),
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

void Session::replan(RunPlan plan) {
  replica_->finish_steps();
  HostState state = resources_.job.ranks.is_root() ? replica_->read_state() : HostState{};
  const LossScale loss_scale = replica_->backend().parameters().loss_scale();
  const comm::SyncOptions sync = replica_->sync_options();

  replica_.reset();  // The memory plan has room for one replica only.
  replica_ = std::make_unique<Replica>(resources_, std::move(plan), sync, /*timeline_path=*/"");
  recorder_.measure(measured_parts(*replica_));
  resources_.watchdog.begin({"sharing the weights"});
  replica_->broadcast_state(std::move(state));
  if (loss_scale.scale > 0) replica_->backend().parameters().set_loss_scale(loss_scale);
}

}  // namespace trainer
