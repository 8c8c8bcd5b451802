#include "train/introduce.hpp"

#include <fmt/format.h>

#include "data/decode.hpp"
#include "support/environment.hpp"
#include "support/progress.hpp"
#include "train/advice.hpp"
#include "train/roster.hpp"

namespace trainer {
namespace {

/// With all that the flags left open filled in.
Config effective_config(const Session& session, const Deal& deal) {
  Config config = session.config;
  config.backend = session.device->backend_name();
  config.precision = name_of(session.device->precision());
  config.threads = session.budget.threads;
  const LoaderOptions loader = session.loader_options(Mode::training, session.plan_for(deal));
  config.num_workers = loader.threads;
  config.io_threads = loader.io_threads;
  config.num_classes = session.card.num_classes;
  config.batch_size = deal.batch_size;
  config.batches_per_allreduce = deal.batches;
  config.global_batch_size = static_cast<int>(deal.images());
  config.lr = peak_rate(config, deal);
  config.warmup_start = warmup_start(config, deal);
  return config;
}

DataSummary summary_of(const Splits& data) {
  const std::size_t training = data.training ? data.training->size() : 0;
  return {training, data.images() - training,
          (data.training ? data.training : data.validation).value().classes().size()};
}

std::string describe_data(const Session& session, const Deal& deal) {
  if (!session.trains())
    return fmt::format("{} images in batches of {}", session.data.images(), deal.batch_size);
  std::string images = "Random data";
  if (session.data.training) {
    const DataSummary data = summary_of(session.data);
    images = fmt::format("{} training and {} validation images", data.train_images, data.val_images);
  }
  return fmt::format("{}; global batch {} = {} rank(s) x {} batch(es) x {}{}", images, deal.images(),
                     deal.ranks, deal.batches, deal.batch_size,
                     session.config.has_auto_batch() ? " (--batch-size auto)" : "");
}

}  // namespace

Record first_record(const Session& session, const Deal& deal, const DeviceInfo& info) {
  const Config& config = session.config;
  const Network& network = session.network;
  Record record{.command = config.command,
                .config = settings_of(effective_config(session, deal)),
                .layout = gather_layout(session.job, session.budget.threads, info),
                .parameters = network.learned_parameters(),
                .gradient_bytes = network.flat_size() * sizeof(float),
                .late_gradient_bytes = session.step ? session.step->late_bytes() : 0,
                .flops_per_image = network.training_flops(),
                .images_per_step = deal.images(),
                .target_top1 = config.target_accuracy};
  record.provenance = provenance_on(info, record.layout);
  if (session.trains()) record.config["scaling"] = config.global_batch_size > 0 ? "strong" : "weak";
  if (session.data.images() > 0) record.data = summary_of(session.data);
  record.provenance.libraries.insert(decoder_library());
  return record;
}

void introduce(const Session& session, const Deal& deal, const Layout& layout) {
  const ModelCard& card = session.card;
  print_rank_table(layout);
  print_line(fmt::format("trainer {}: {}{} at {} px with {} classes, {} on {}", version_and_commit(),
                         card.model, card.stem == "small" ? " (small stem)" : "", card.image_size,
                         card.num_classes, name_of(session.device->precision()), layout.backend));
  print_line(describe_data(session, deal));

  const auto warn = [](const std::optional<std::string>& advice) {
    if (advice) print_warning(*advice);
  };
  if (session.config.command == "train") warn(advise_on_global_batch(session.data.training->size(), deal));
  warn(advise_on_precision(layout, session.device->precision()));
  warn(advise_on_node_kinds(layout));
  if (!session.budget.note.empty()) print_warning(session.budget.note);
  if (layout.oversubscribed)
    print_warning("there are more threads than cores, so timings say little about scaling");
  const long tasks = environment_number("SLURM_NTASKS").value_or(1);
  if (layout.discovery == "single" && tasks > 1 && !environment("SLURM_STEP_ID")) {
    print_warning(fmt::format(
        "the job has {} tasks but this is one process; start trainer with srun to use them", tasks));
  }
}

}  // namespace trainer
