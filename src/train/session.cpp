#include "train/session.hpp"

#include <fmt/format.h>
#include <omp.h>

#include <algorithm>

#include "comm/collective.hpp"
#include "data/decode.hpp"
#include "support/environment.hpp"
#include "support/progress.hpp"
#include "train/memory_check.hpp"
#include "train/roster.hpp"

namespace trainer {
namespace {

constexpr int random_data_classes = 200;
/// Code, libraries and MPI's buffers.
constexpr std::size_t process_overhead_bytes = 120 << 20;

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

Session::Session(const Config& config, const Job& job)
    : config(config),
      job(job),
      watchdog(job.ranks, job.world, config.stall_timeout),
      budget(thread_budget(config, job.world)),
      device(choose_device(config, job, budget.threads)),
      data(open_splits(config, job, watchdog)),
      card(card_for(config, data)),
      network(build_network(card)) {}

void Session::open(const Deal& deal) {
  deal_ = deal;
  watchdog.begin({"planning"});
  std::size_t cache_bytes = 0;
  together(job.ranks, [&] {
    check_deal();
    cache_bytes = check_memory();
  });
  together(job.ranks, [&] {
    backend = device->open(plan_for(deal.batch_size));
    const auto load = [&](const Dataset& split, Mode mode, int batch_size) {
      LoaderOptions options = loader_options(mode, batch_size);
      const std::size_t images = data.training->size() + (data.validation ? data.validation->size() : 0);
      options.cache_bytes = cache_bytes / images * split.size();
      if (mode == Mode::training && !config.timeline_filename.empty())
        options.on_batch_loaded = [this](auto begin) { step->note_loading(begin); };
      return make_loader(split, options);
    };
    loader_ = data.training ? load(*data.training, Mode::training, deal.batch_size)
                            : make_random_loader(card.image_size, deal.batch_size, card.num_classes,
                                                 config.seed + job.ranks.rank());
    if (data.validation) validation_loader = load(*data.validation, Mode::evaluation, config.val_batch_size);
  });
  step.emplace(Step::Parts{network, *backend, device->fabric(), job.ranks, *loader_, watchdog}, config, deal);
  recorder.emplace(config, job, *backend, first_record());
  if (job.ranks.is_root()) introduce();
}

Tuning Session::tune(const Tuning& saved) {
  Tuning tuning = step->tune(saved);
  if (tuning.ranks > 0) {
    recorder->record().config["fusion_threshold_mb"] = tuning.fusion_threshold_mb;
    recorder->record().config["allreduce_algorithm"] = tuning.allreduce_algorithm;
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

void Session::check_deal() const {
  if (data.training && steps_from(0) == 0) {
    throw InputError(
        fmt::format("{} has {} images, fewer than one global batch of {} ({} rank(s) x {} batch(es) x "
                    "{}); lower --batch-size or use fewer ranks",
                    config.train_dir, data.training->size(), deal_.images(), deal_.ranks, deal_.batches,
                    deal_.batch_size));
  }
  if (deal_.batch_size * network.head().input.shape.pixels() < 2) {
    throw InputError(
        "batch norm would see one value a channel in the last layers; raise --batch-size or --image-size");
  }
}

Plan Session::plan_for(int batch_size) const {
  return {network,
          batch_size,
          data.validation ? config.val_batch_size : 0,
          device->precision(),
          deal_.batches > 1,
          static_cast<float>(config.label_smoothing),
          device->norm_group()};
}

LoaderOptions Session::loader_options(Mode mode, int batch_size) const {
  // On CPUs one loader thread keeps up with dozens that compute, and sleeps the rest of the time.
  const int useful = device->backend_name() == "cpu" ? (budget.threads + 15) / 16 : budget.threads;
  const bool trains = mode == Mode::training;
  const Transform standard = trains ? Transform::random_crop : Transform::center_crop;
  return {.image_size = card.image_size,
          .batch_size = batch_size,
          .transform = config.augment == "none" ? Transform::resize : standard,
          .shuffle = trains,
          .seed = static_cast<std::uint64_t>(config.seed),
          .threads = std::min(config.num_workers, useful),
          .skip_bad_images = config.skip_bad_images,
          .on_thread_start = [cpus = job.world.cpus()] { cpus.adopt(); }};
}

std::size_t Session::check_memory() const {
  const int local_ranks = job.world.identity().local_size;
  const std::size_t flat_bytes = network.flat_size() * sizeof(float);
  const auto needed = [&](int batch_size) {
    // A copy of the weights passes through every rank's host memory; a checkpoint adds rank 0's momentum.
    std::size_t rank = process_overhead_bytes + flat_bytes + device->host_bytes(plan_for(batch_size)) +
                       loader_memory(loader_options(Mode::training, batch_size));
    if (data.validation) rank += loader_memory(loader_options(Mode::evaluation, config.val_batch_size));
    return local_ranks * rank + (config.command == "train" ? flat_bytes : 0);
  };
  MemoryLimit limit = node_memory_limit();
  if (config.memory_limit_mb > 0)
    limit = {static_cast<std::size_t>(config.memory_limit_mb) << 20, "--memory-limit-mb"};
  limit.source += fmt::format(" for {} rank(s) on {}", local_ranks, job.world.identity().host);
  const std::size_t spare =
      require_memory(limit, deal_.batch_size, needed, "ask for more memory (--mem=0 is the whole node's)");
  return spare / 2 / local_ranks;
}

Record Session::first_record() const {
  const DeviceInfo info = backend->info();
  Config effective = config;
  effective.backend = info.backend;
  effective.precision = name_of(device->precision());
  effective.threads = budget.threads;
  effective.num_workers = loader_options(Mode::training, deal_.batch_size).threads;
  effective.num_classes = card.num_classes;
  effective.batch_size = deal_.batch_size;
  effective.batches_per_allreduce = deal_.batches;
  effective.lr = peak_rate(config, deal_);
  effective.warmup_start = warmup_start(config, deal_);
  effective.global_batch_size = static_cast<int>(deal_.images());

  Record record{.command = config.command,
                .config = settings_of(effective),
                .layout = gather_layout(job, budget.threads, info),
                .parameters = network.learned_parameters(),
                .gradient_bytes = network.flat_size() * sizeof(float),
                .flops_per_image = network.training_flops(),
                .images_per_step = deal_.images(),
                .provenance = read_provenance()};
  record.config["scaling"] = config.global_batch_size > 0 ? "strong" : "weak";
  if (data.training) {
    record.data = {data.training->size(), data.validation ? data.validation->size() : 0, card.classes.size()};
  }
  record.provenance.gpu = info.model;
  record.provenance.instruction_set = info.instruction_set;
  record.provenance.libraries = World::libraries();
  record.provenance.libraries.insert(info.libraries.begin(), info.libraries.end());
  record.provenance.libraries["opencv"] = opencv_version();
  return record;
}

void Session::introduce() const {
  const Record& record = recorder->record();
  print_rank_table(record.layout);
  print_line(fmt::format("trainer {}: {} at {} px with {} classes, {} on {}", version_and_commit(),
                         card.model, card.image_size, card.num_classes, name_of(device->precision()),
                         record.layout.backend));
  const std::string images = record.data ? fmt::format("{} training and {} validation images",
                                                       record.data->train_images, record.data->val_images)
                                         : "Random data";
  print_line(fmt::format("{}; global batch {} = {} rank(s) x {} batch(es) x {}", images, deal_.images(),
                         deal_.ranks, deal_.batches, deal_.batch_size));

  if (!budget.note.empty()) print_warning(budget.note);
  if (record.layout.oversubscribed)
    print_warning("there are more threads than cores, so timings say little about scaling");
  const long tasks = environment_number("SLURM_NTASKS").value_or(1);
  if (record.layout.discovery == "single" && tasks > 1 && !environment("SLURM_STEP_ID")) {
    print_warning(fmt::format(
        "the job has {} tasks but this is one process; start trainer with srun to use them", tasks));
  }
}

}  // namespace trainer
