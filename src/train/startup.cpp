#include "train/startup.hpp"

#include <fmt/format.h>

#include "comm/collective.hpp"
#include "data/images/decode.hpp"
#include "data/split_checks.hpp"
#include "engine/memory_plan.hpp"
#include "measure/advice.hpp"
#include "support/environment.hpp"
#include "support/progress.hpp"
#include "support/version.hpp"
#include "train/schedule.hpp"

namespace trainer {
namespace {

/// Notes what the plan makes of the flags for the batch and the rate, which may differ from one job of a run
/// to the next.
void note_split(const RunSpec& spec, const BatchSplit& split, Record& record) {
  const LearningRateSchedule schedule(spec, split);
  record.note(spec.training.batch_size, split.batch_size);
  record.note(spec.training.batches_per_allreduce, split.batches);
  record.note(spec.training.global_batch_size, static_cast<long>(split.images()));
  record.note(spec.schedule.lr, schedule.peak());
  record.note(spec.schedule.warmup_epochs, schedule.warmup_epochs());
  record.note(spec.schedule.warmup_start, schedule.warmup_start());
  record.config["scaling"] = spec.training.global_batch_size() ? "strong" : "weak";
}

DataSummary summarize(const Splits& data) {
  const Index& index = data.first().index();
  return {data.training ? std::ssize(*data.training) : 0, data.validation ? std::ssize(*data.validation) : 0,
          index.has_labels() ? static_cast<int>(index.classes().size()) : 0};
}

std::string describe_data(const Resources& resources, const RunPlan& plan) {
  if (!plan.trains())
    return fmt::format("{} images in batches of {}", resources.data.images(), plan.backend.evaluation_batch);
  std::string images = "Random data";
  if (resources.data.training) {
    const DataSummary data = summarize(resources.data);
    images = fmt::format("{} training and {} validation images", data.train_images, data.val_images);
  }
  const BatchSplit& split = plan.split;
  return fmt::format("{}; global batch {} = {} rank(s) x {} batch(es) x {}{}", images, split.images(),
                     split.ranks, split.batches, split.batch_size,
                     has_auto_batch(resources.spec.training) ? " (--batch-size auto)" : "");
}

}  // namespace

DeviceInfo planned_device(const Resources& resources) {
  DeviceInfo info = resources.device->info();
  info.device = info.model;
  return info;
}

Record describe_run(const Resources& resources, const RunPlan& plan, const DeviceInfo& info) {
  const Network& network = plan.network();
  Record record = describe_job(resources.spec, resources.job, resources.thread_budget.threads, info);
  record.model = {.parameters = static_cast<long>(network.learned_parameters()),
                  .gradient_bytes = static_cast<long>(network.trained().size * sizeof(float)),
                  .flops_per_image = network.training_flops()};
  if (plan.trains()) note_split(resources.spec, plan.split, record);
  if (const std::optional<double> top1 = resources.spec.training.target_accuracy()) record.target = {*top1};
  record.provenance.libraries.merge(decoder_libraries());
  if (resources.data.images() > 0) record.data = summarize(resources.data);
  return record;
}

void note_training(const RunState& state, const TrainingProgress& progress, Record& record) {
  record.epochs = state.epochs;
  if (const EpochSummary* const best = best_epoch(state.epochs)) record.best = *best;
  if (record.target) record.target = time_to_target(state.epochs, record.target->top1);
  record.progress = progress;
  record.changes = state.changes;
  record.data.value().skipped_images = state.skipped_images;
  record.identity.value().first_weights = state.first_weights;
}

void print_run_header(const Resources& resources, const RunPlan& plan, const JobLayout& layout) {
  const ModelCard& card = plan.card;
  print_rank_table(layout);
  print_line(fmt::format("trainer {}: {}{} at {} px with {} classes, {} on {}", version_and_commit(),
                         card.model, card.stem == Stem::small ? " (small stem)" : "",
                         plan.trains() ? card.image_size : card.validation.image_size, card.num_classes,
                         name_of(plan.backend.precision), layout.backend));
  print_line(describe_data(resources, plan));
  if (plan.trains() && resources.data.validation && card.validation.image_size != card.image_size)
    print_line(fmt::format("Validation is at {} px", card.validation.image_size));
  if (resources.data.images() > 0 && resources.data.first().index().has_labels())
    print_line(describe_classes(resources.data.first().index()));

  const auto warn = [](const std::optional<std::string>& advice) {
    if (advice) print_warning(*advice);
  };
  if (resources.spec.command == Command::train)
    warn(advise_on_global_batch(resources.data.training->size(), plan.split));
  warn(advise_on_precision(layout, plan.backend.precision));
  warn(advise_on_node_kinds(layout));
  if (!resources.thread_budget.note.empty()) print_warning(resources.thread_budget.note);
  if (layout.oversubscribed)
    print_warning("there are more threads than cores, so timings say little about scaling");
  const long tasks = environment_number("SLURM_NTASKS").value_or(1);
  if (layout.discovery == "single" && tasks > 1 && !environment("SLURM_STEP_ID")) {
    print_warning(fmt::format(
        "the job has {} tasks but this is one process; start trainer with srun to use them", tasks));
  }
}

void print_dry_run(Resources& resources, const RunPlan& plan, const std::string& work) {
  Communicator& ranks = resources.job.ranks;
  resources.watchdog.begin({"planning"});
  const JobLayout layout =
      gather_layout(resources.job, resources.thread_budget.threads, planned_device(resources));
  run_collectively(ranks, [&] {
    require_usable_batches(resources, plan);
    if (ranks.is_root()) {
      require_writable_record(resources.spec.output);
      print_run_header(resources, plan, layout);
      print_line(fmt::format("Model: {} parameters, {:.3g} GFLOP to train on an image\n{}",
                             plan.network().learned_parameters(), plan.network().training_flops() / 1e9,
                             work));
    }
    require_plan_fits(resources, plan);
  });
  on_root(ranks, [&] { print_line(describe_memory(resources, plan) + "Dry run: nothing was written."); });
}

}  // namespace trainer
