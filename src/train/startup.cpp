#include "train/startup.hpp"

#include <fmt/format.h>

#include "comm/collective.hpp"
#include "data/images/decode.hpp"
#include "data/split_checks.hpp"
#include "runtime/memory_plan.hpp"
#include "support/environment.hpp"
#include "support/progress.hpp"
#include "support/version.hpp"
#include "telemetry/advice.hpp"
#include "telemetry/job_layout.hpp"
#include "telemetry/recorder.hpp"
#include "train/schedule.hpp"

namespace trainer {
namespace {

/// Returns the settings with all that the options left open filled in.
Settings effective_settings(const Resources& resources, const RunPlan& plan) {
  Config config = resources.config;
  config.device.backend.set(resources.device->kind());
  config.device.precision.set(plan.backend.precision);
  config.device.threads.set(resources.thread_budget.threads);
  config.data.num_workers.set(plan.training_loader.threads);
  config.data.io_threads.set(plan.training_loader.io_threads);
  config.model.num_classes.set(plan.card.num_classes);
  config.validation.image_size.set(plan.card.validation.image_size);
  config.validation.crop.set(plan.card.validation.crop);
  config.training.batch_size.set({plan.split.batch_size});
  config.training.batches_per_allreduce.set(plan.split.batches);
  config.training.global_batch_size.set(static_cast<int>(plan.split.images()));
  const LearningRateSchedule schedule(resources.config, plan.split);
  config.schedule.lr.set(schedule.peak());
  config.schedule.warmup_start.set(schedule.warmup_start());

  Settings settings = settings_of(config);
  // The record of `eval` has this field too, although that command has no such flag.
  settings.emplace(config.device.autotune.key(), false);
  if (plan.trains()) settings["scaling"] = resources.config.training.global_batch_size() ? "strong" : "weak";
  return settings;
}

DataSummary summarize(const Splits& data) {
  const std::size_t training = data.training ? data.training->size() : 0;
  const Index& index = (data.training ? data.training : data.validation).value().index();
  return {training, data.images() - training, index.has_labels() ? index.classes().size() : 0};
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
                     has_auto_batch(resources.config.training) ? " (--batch-size auto)" : "");
}

JobLayout gather_layout(const Resources& resources, const DeviceInfo& info) {
  return gather_layout(resources.job.world, resources.job.ranks, resources.thread_budget.threads, info);
}

}  // namespace

DeviceInfo planned_device(const Resources& resources) {
  DeviceInfo info = resources.device->info();
  info.device = info.model;
  return info;
}

Record describe_run(const Resources& resources, const RunPlan& plan, const DeviceInfo& info) {
  const Network& network = plan.network();
  Record record{.command = name_of(resources.config.command),
                .config = effective_settings(resources, plan),
                .layout = gather_layout(resources, info),
                .parameters = network.learned_parameters(),
                .gradient_bytes = network.trained().size * sizeof(float),
                .flops_per_image = network.training_flops(),
                .images_per_step = plan.split.images(),
                .target_top1 = resources.config.training.target_accuracy()};
  record.provenance = describe_provenance(info, record.layout);
  record.provenance.libraries.merge(decoder_libraries());
  if (resources.data.images() > 0) record.data = summarize(resources.data);
  return record;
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
  const auto& split = resources.data.training ? resources.data.training : resources.data.validation;
  if (split && split->index().has_labels()) print_line(describe_classes(split->index()));

  const auto warn = [](const std::optional<std::string>& advice) {
    if (advice) print_warning(*advice);
  };
  if (resources.config.command == Command::train)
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
  const JobLayout layout = gather_layout(resources, planned_device(resources));
  run_collectively(ranks, [&] {
    require_usable_batches(resources, plan);
    if (ranks.is_root()) {
      require_writable_record(resources.config.output);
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
