#include "train/session.hpp"

#include <fmt/format.h>
#include <omp.h>

#include <algorithm>
#include <array>

#include "comm/collective.hpp"
#include "support/progress.hpp"
#include "train/introduce.hpp"
#include "train/io_threads.hpp"
#include "train/memory_plan.hpp"
#include "train/roster.hpp"

namespace trainer {
namespace {

constexpr int random_data_classes = 200;

ThreadBudget thread_budget(const Config& config, const World& world) {
  ThreadBudget budget = choose_threads(config.threads > 0 ? std::optional(config.threads) : std::nullopt,
                                       world.cpus(), world.cpu_sharers());
  omp_set_num_threads(budget.threads);
  return budget;
}

ModelCard card_for(const Config& config, const Splits& data) {
  ModelCard card{config.model, config.stem, config.image_size, config.augment, random_data_classes};
  if (data.training) {
    card.classes = data.training->classes();
    card.num_classes = static_cast<int>(card.classes.size());
  }
  if (config.num_classes == 0) return card;
  if (data.training && config.num_classes < card.num_classes) {
    throw SharedError(fmt::format("--num-classes is {}, but {} has {} classes; raise it or leave it out",
                                  config.num_classes, config.train_dir, card.num_classes),
                      ExitCode::bad_input);
  }
  card.num_classes = config.num_classes;
  return card;
}

}  // namespace

Session::Session(const Config& config, const Job& job, const std::vector<std::string>& classes)
    : config(config),
      job(job),
      watchdog(job.ranks, job.world, config.stall_timeout),
      budget(thread_budget(config, job.world)),
      device(choose_device(config, job, budget.threads)),
      reads(read_ahead_options(config, job, device->gpu() != nullptr)),
      data(open_splits(config, classes, reads, job, watchdog)),
      card(card_for(config, data)),
      network(build_network(card)) {}

Deal Session::deal() {
  watchdog.begin({"planning"});
  Deal deal;
  run_collectively(job.ranks, [&] {
    deal = deal_for(config, job.ranks.size());
    if (config.has_auto_batch()) deal.batch_size = largest_batch(*this, deal);
  });
  std::array smallest{static_cast<double>(deal.batch_size)};
  job.ranks.minimum(smallest);
  deal.batch_size = static_cast<int>(smallest[0]);
  return deal;
}

void Session::open(const Deal& deal) {
  deal_ = deal;
  watchdog.begin({"planning"});
  std::size_t cache_bytes = 0;
  run_collectively(job.ranks, [&] {
    check(deal);
    cache_bytes = require_host_memory(*this, deal);
  });
  run_collectively(job.ranks, [&] {
    const Plan plan = plan_for(deal);
    backend = device->open(plan, [this] { watchdog.beat(); });
    open_loaders(plan, cache_bytes);
  });
  if (trains())
    step.emplace(Step::Parts{network, *backend, device->fabric(), job.ranks, *loader_, watchdog}, config,
                 deal);
  recorder.emplace(config, job, *backend, first_record(*this, deal, backend->info()));
  if (data.training) recorder->watch_loader(*loader_);
  if (job.ranks.is_root()) introduce(*this, deal, recorder->record().layout);
}

ExitCode Session::describe(const Deal& deal, const std::string& work) {
  watchdog.begin({"planning"});
  DeviceInfo info = device->info();
  info.device = info.model;
  const Layout layout = gather_layout(job, budget.threads, info);
  run_collectively(job.ranks, [&] {
    check(deal);
    if (job.ranks.is_root()) {
      introduce(*this, deal, layout);
      print_line(fmt::format("Model: {} parameters, {:.3g} GFLOP to train on an image\n{}",
                             network.learned_parameters(), network.training_flops() / 1e9, work));
    }
    require_host_memory(*this, deal);
    require_gpu_memory(*this, deal);
  });
  on_root(job.ranks, [&] { print_line(describe_memory(*this, deal) + "Dry run: nothing was written."); });
  return ExitCode::done;
}

Tuning Session::tune(const Tuning& saved) {
  Tuning tuning = step->tune(saved.backend == device->backend_name() ? saved : Tuning{});
  if (tuning.ranks > 0) {
    tuning.backend = device->backend_name();
    recorder->record().config["fusion_threshold_mb"] = tuning.fusion_threshold_mb;
    recorder->record().config["allreduce_algorithm"] = tuning.allreduce_algorithm;
    recorder->record().late_gradient_bytes = step->late_bytes();
  }
  return tuning;
}

void Session::guard(const std::function<void()>& body) {
  try {
    body();
  } catch (const SharedError& error) {
    if (recorder) recorder->fail(error.what());
    throw;
  } catch (...) {
    const Error error = current_error();
    if (recorder) recorder->fail(error.what());
    abort_job(job, error);
  }
}

void Session::start_epoch(int epoch, std::size_t position, std::size_t steps) {
  const std::size_t batch = deal_.batch_size;
  loader_->start({epoch, position + job.ranks.rank() * batch, deal_.ranks * batch, steps * deal_.batches});
}

std::size_t Session::steps_from(std::size_t position) const {
  const std::size_t images = data.training.value().size();
  return (images - std::min(position, images)) / deal_.images();
}

std::vector<float> Session::read(Buffer buffer) {
  std::vector<float> values(network.flat_size());
  backend->read(buffer, values.data());
  return values;
}

void Session::share(Buffer buffer, std::vector<float> values) {
  values.resize(network.flat_size());
  job.ranks.broadcast(std::as_writable_bytes(std::span(values)), 0);
  backend->write(buffer, values.data());
}

void Session::check(const Deal& deal) const {
  if (data.training && data.training->size() < deal.images()) {
    throw InputError(fmt::format(
        "{} has {} images, fewer than one global batch of {} ({} rank(s) x {} batch(es) x "
        "{}); lower --batch-size or use fewer ranks",
        config.train_dir, data.training->size(), deal.images(), deal.ranks, deal.batches, deal.batch_size));
  }
  const std::size_t normalized_together =
      static_cast<std::size_t>(deal.batch_size) * (config.sync_batch_norm ? deal.ranks : 1);
  if (trains() && normalized_together * network.head().input.shape.pixels() < 2) {
    throw InputError(
        "batch norm would see one value a channel in the last layers; raise --batch-size or --image-size");
  }
}

Plan Session::plan_for(const Deal& deal) const {
  if (!trains()) return {network, 0, deal.batch_size, device->precision()};
  return {.network = network,
          .training_batch = deal.batch_size,
          .evaluation_batch = data.validation ? config.val_batch_size : 0,
          .precision = device->precision(),
          .accumulates = deal.batches > 1,
          .label_smoothing = static_cast<float>(config.label_smoothing),
          .norm_group = device->norm_group()};
}

LoaderOptions Session::loader_options(Mode mode, const Plan& plan) const {
  // On CPUs one loader thread keeps up with dozens that compute, and sleeps the rest of the time.
  const int useful = device->backend_name() == "cpu" ? (budget.threads + 15) / 16 : budget.threads;
  const bool training = mode == Mode::training;
  const Transform standard = training ? Transform::random_crop : Transform::center_crop;
  return {.image_size = card.image_size,
          .batch_size = training ? plan.training_batch : plan.evaluation_batch,
          .transform = config.augment == "none" ? Transform::resize : standard,
          .shuffle = training,
          .seed = static_cast<std::uint64_t>(config.seed),
          .threads = std::min(config.num_workers, useful),
          .io_threads = data.images() > 0 ? reads.threads : 0,
          .skip_bad_images = config.skip_bad_images,
          .on_thread_start = reads.on_thread_start};
}

void Session::open_loaders(const Plan& plan, std::size_t cache_bytes) {
  const auto load = [&](const Dataset& split, LoaderOptions options) {
    // `eval` reads each file once anyway.
    if (data.training) options.cache_bytes = cache_bytes / data.images() * split.size();
    return make_loader(split, options);
  };
  if (data.training) {
    LoaderOptions options = loader_options(Mode::training, plan);
    if (!config.timeline_filename.empty())
      options.on_batch_loaded = [this](auto begin) { step->note_loading(begin); };
    loader_ = load(*data.training, options);
  } else if (trains()) {
    loader_ = make_random_loader(card.image_size, plan.training_batch, card.num_classes,
                                 config.seed + job.ranks.rank());
  }
  if (data.validation) validation_loader = load(*data.validation, loader_options(Mode::evaluation, plan));
}

}  // namespace trainer
